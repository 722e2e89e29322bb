"""The fixture `site`, which runs a MapReduce test in each of the settings."""

import functools
import os
import re

import pytest
from harness.pairs import SETTINGS, Site


def everywhere(*quick, but=()):
    """A CPU takes seconds to build a program, so settings that are not `quick` need a full run."""
    settings = [
        pytest.param(name, marks=() if name in (*quick, "gpu") else pytest.mark.full)
        for name in SETTINGS
        if name not in but
    ]
    return pytest.mark.parametrize("site", settings, indirect=True)


def is_intended(report):
    """The common table reads tags, owners and kept keys while others publish them."""
    files = set(re.findall(r"of mapreduce_(\w+)\.cl:", report))
    is_read = report.startswith("Read-write data race")
    return is_read and files and files <= {"common_table", "heap"}


@pytest.fixture(scope="module")
def site_daemons(start_module_daemon):
    return functools.cache(
        lambda name: start_module_daemon(*SETTINGS[name].flags, **SETTINGS[name].options)
    )


@pytest.fixture
def site(request, site_daemons, start_daemon):
    setting, log = SETTINGS[request.param], None
    if request.param == "simulated":
        daemon = start_daemon(started=False, **setting.options)
        log = daemon.cache / f"hcd/users/{os.getuid()}/{daemon.folder.name}.log"
        checks = {"DATA_RACES": "1", "MAX_ERRORS": "1000000", "LOG": str(log)}
        daemon.env |= {f"OCLGRIND_{name}": value for name, value in checks.items()}
        daemon.start()
    else:
        daemon = site_daemons(request.param)

    with daemon.connect() as client:
        if setting.device not in ("all", *client.devices()):
            pytest.skip(f"there is no {setting.device}")
        yield Site(client, setting.device, setting.size)
    daemon.check()
    if log:
        reports = re.findall(r"^\S.*\n(?:\t.*\n)*", log.read_text(), re.MULTILINE)
        log.unlink()
        faults = [report for report in reports if not is_intended(report)]
        assert not faults, faults[0]
