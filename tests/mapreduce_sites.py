"""The fixture `site`, which runs a MapReduce test in each of the settings."""

import os
import re

import pytest
from harness.pairs import SETTINGS, Site

# The common table lets a work-item read a word plainly while another sets it atomically.
SIMULATOR_FAULT = re.compile(
    r"Invalid .*|Write-write data race.*\s+Kernel: \w+|Read-write data race.*\s+Kernel: \w+"
)


def everywhere(*quick, but=()):
    """Each program costs seconds to build, so all but the `quick` settings wait for a full run."""
    settings = [
        pytest.param(name, marks=() if name in quick else pytest.mark.full)
        for name in SETTINGS
        if name not in but
    ]
    return pytest.mark.parametrize("site", settings, indirect=True)


@pytest.fixture(scope="module")
def site_daemons(start_module_daemon, program_cache):
    started = {}

    def get(name):
        if name not in started:
            daemon = start_module_daemon(started=False, **SETTINGS[name].options)
            daemon.simulator_log = program_cache / f"hcd/users/{os.getuid()}/{daemon.folder.name}"
            daemon.env |= {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_LOG": str(daemon.simulator_log)}
            started[name] = daemon.start()
        return started[name]

    return get


@pytest.fixture
def site(request, site_daemons):
    setting, daemon = SETTINGS[request.param], site_daemons(request.param)
    with daemon.connect() as client:
        if setting.device not in ("all", *client.devices()):
            pytest.skip(f"there is no {setting.device}")
        yield Site(client, setting.device, setting.size)
    daemon.check()
    if request.param == "simulated":
        assert not SIMULATOR_FAULT.findall(daemon.simulator_log.read_text())
