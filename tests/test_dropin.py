"""Unmodified programs on the drop-in BLAS, and hcd exec."""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
from collections import Counter
from pathlib import Path

import pytest
from harness import BUILD, ROOT, eventually, sanitizer_variables

LIBRARY = BUILD / "lib" / "libhcdblas.so"
SCENARIOS = ROOT / "tests" / "dropin" / "scenarios.py"
REFERENCE = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH") / "blas"
WHEELS = ["numpy==2.4.6", "scipy==1.17.1"]
ALWAYS = {"HCD_BLAS_OFFLOAD": "always"}
ON_REFERENCE = {"LD_LIBRARY_PATH": REFERENCE}

needs_reference = pytest.mark.skipif(
    not (REFERENCE / "xblat1s").exists(), reason="libblas-test is not installed"
)


class Report:
    """What hcd exec --json printed last, and what the program printed."""

    def __init__(self, stdout, stderr):
        self.stdout = stdout
        *self.complaints, last = stderr.splitlines()
        facts = json.loads(last)
        self.last_failure = facts["last_failure"]
        self.routines = {row["routine"]: row for row in facts["routines"]}
        self.offloaded = sum(row["offloaded"] for row in facts["routines"])
        self.local = sum((Counter(row["local"]) for row in facts["routines"]), Counter())


def run(box, *command, env=ALWAYS, **options):
    env = sanitizer_variables() | env
    done = box.command("hcd", "exec", "--json", "--", *command, env=env, **options)
    return Report(done.stdout, done.stderr)


def play(box, scenario, python=sys.executable, **options):
    report = run(box, python, SCENARIOS, scenario, **options)
    assert report.complaints == []
    return report


def jobs(daemon, state="done"):
    with daemon.connect() as client:
        return client.call("status")["jobs"][state]


class Conversation:
    """A program that multiplies when it is asked to. `report` is set once it has ended."""

    def __init__(self, box, env):
        self.process = box.popen(
            *["hcd", "exec", "--json", "--", sys.executable, SCENARIOS, "on_request"],
            env=sanitizer_variables() | env,
            text=True,
            **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        )

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            self.process.kill()
        outputs = self.process.communicate()
        if not kind:
            self.report = Report(*outputs)

    def ask(self, n):
        print(n, file=self.process.stdin, flush=True)

    def hear(self):
        assert self.process.stdout.readline() == "right\n", self.process.stderr.read()

    def multiply(self, n):
        self.ask(n)
        self.hear()
        return True


@contextlib.contextmanager
def stopped_worker(daemon):
    pid = daemon.connect().devices()["cpu0"]["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


# The reference testers


def reference_testers():
    """Those of levels 2 and 3 send tens of thousands of jobs each, so most wait for --full."""
    quick = [("fortran", 2, "d"), ("cblas", 3, "s"), ("fortran", 3, "z")]
    for tester in itertools.product(["fortran", "cblas"], [1, 2, 3], "sdcz"):
        is_quick = tester[1] == 1 or tester in quick
        yield pytest.param(*tester, marks=[] if is_quick else [pytest.mark.full])


@needs_reference
@pytest.mark.parametrize(("interface", "level", "letter"), reference_testers())
def test_reference_tester(daemon, interface, level, letter):
    program, settings = {
        "fortran": (f"xblat{level}{letter}", f"{letter}blat{level}.in"),
        "cblas": (f"x{letter}cblat{level}", f"{letter}in{level}"),
    }[interface]
    script = (REFERENCE / settings).read_text() if level > 1 else ""
    before = jobs(daemon)
    report = run(daemon, REFERENCE / program, input=script, env=ALWAYS | ON_REFERENCE)
    summary = daemon.folder / f"{letter}blat{level}.out"
    text = summary.read_text() if interface == "fortran" and level > 1 else report.stdout

    assert not re.search(r"FAIL|FATAL|SUSPECT|NOT DETECTED|XERBLA WAS|ABANDONED", text), text
    if level == 1:
        assert text.count("- PASS -") == text.count("Test of subprogram") > 0, text
    else:
        listed = len(re.findall(r"^\w+ +T PUT F", script, re.MULTILINE))
        layouts = 2 if interface == "cblas" else 1
        assert len(report.routines) == text.count("PASSED THE TESTS OF ERROR-EXITS") == listed
        assert len(re.findall(r"PASSED THE .*COMPUTATIONAL", text)) == layouts * listed, text
    excuses = {"too_small", "sequential" if level == 1 else "invalid"}
    assert set(report.local) <= excuses, report.last_failure
    for name, row in report.routines.items():
        assert row["offloaded"] > 0 or name[1:] in ("rotg", "rotmg"), name
    assert jobs(daemon) - before == report.offloaded


@needs_reference
def test_every_reference_routine_is_exported_and_nothing_else():
    def names(library):
        table = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
        return {line.split()[-1] for line in table.splitlines() if " T " in line}

    helpers = re.compile(r"xerbla|lsame|cabs1|sub_$")
    plain = {name for name in names(REFERENCE / "libblas.so.3") if not helpers.search(name)}
    assert names(LIBRARY) == {
        f"{prefix}{name}{suffix}"
        for name in plain
        for prefix in ("", "scipy_")
        for suffix in ("", "64_")
    }


# NumPy, SciPy and Eigen


@pytest.fixture(scope="module")
def wheels():
    """A Python with the wheels of NumPy and SciPy, which lasts as long as the build folder."""
    folder = BUILD / "wheels"
    python, stamp = folder / "bin" / "python", folder / " ".join(WHEELS)
    if not stamp.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = [python, "-m", "pip", "install", "-q", "--no-compile", "--retries=1", *WHEELS]
        if (pip := subprocess.run(install, capture_output=True, text=True)).returncode:
            pytest.skip(f"the wheels cannot be installed: {pip.stderr[-200:]}")
        stamp.touch()
    return python


@pytest.fixture(params=["distribution", "wheels"])
def python(request):
    return request.getfixturevalue("wheels") if request.param == "wheels" else sys.executable


@pytest.mark.parametrize(
    ("scenario", "routines"),
    [
        ("numpy_products", "sgemm dgemm cgemm zgemm dsyrk sgemv zgemv ddot cdotu zdotc"),
        ("scipy_routines", "sgemm zgemm dtrmm csyr2k saxpy izamax zdotc dnrm2"),
    ],
    ids=["numpy", "scipy"],
)
def test_python_offloads_and_also_works_alone(daemon, sandbox, python, scenario, routines):
    before = jobs(daemon)
    report = play(daemon, scenario, python)
    assert not report.local, report.last_failure
    assert set(routines.split()) <= set(report.routines)
    assert jobs(daemon) - before == report.offloaded

    alone = play(sandbox, scenario, python)
    assert alone.local == {"no_daemon": report.offloaded}
    assert str(sandbox.socket) in alone.last_failure

    # Without a report, small calls take the short path.
    sandbox.command("hcd", "exec", "--", python, SCENARIOS, scenario, env=sanitizer_variables())


def test_wide_names(daemon, wheels):
    assert play(daemon, "wide_names", wheels).routines["idamax"]["offloaded"] == 2


def test_each_plugin_keeps_its_own_blas(sandbox, tmp_path):
    def build(name, source, *libraries):
        path = tmp_path / f"{name}.so"
        command = ["cc", "-shared", "-fPIC", "-o", path, "-xc", "-", "-xnone", *libraries]
        subprocess.run(command, input=source, text=True, check=True)
        return path

    ask = "double dasum_(); int ask(void) { int one = 1; return dasum_(&one, &(double){0}, &one); }"
    plugins = [
        build(f"plugin{i}", ask, build(f"blas{i}", f"double dasum_() {{ return {i}; }}"))
        for i in (1, 2)
    ]
    host = "import ctypes, sys; print(*(ctypes.CDLL(path).ask() for path in sys.argv[1:] * 2))"
    done = sandbox.command(
        "hcd", "exec", "--", sys.executable, "-c", host, *plugins, env=sanitizer_variables()
    )
    assert done.stdout == "1 2 1 2\n"


def test_eigen_example(daemon, sandbox):
    example = BUILD / "examples" / "eigen"
    if not example.exists():
        pytest.skip("Eigen is not installed")
    before = jobs(daemon)
    assert "residual" in daemon.command(str(example), 300, env=ALWAYS).stdout
    assert jobs(daemon) - before >= 4
    assert "residual" in sandbox.command(str(example), 300, env=ALWAYS).stdout


# Arguments


@pytest.mark.parametrize(
    ("scenario", "routine"),
    [("large_copies", "dspr"), ("foreign_pages", "dsyrk"), ("unread_arguments", "dgemm")],
)
def test_copies(daemon, scenario, routine):
    report = play(daemon, scenario)
    assert routine in report.routines and not report.local, report.last_failure


def test_a_device_with_its_own_memory_never_sees_stale_staging(start_daemon):
    daemon = start_daemon("--memory", "buffer")
    for scenario in ("threads", "scipy_routines", "large_copies", "foreign_pages"):
        report = play(daemon, scenario)
        assert not report.local, report.last_failure


@needs_reference
def test_zero_increments(daemon):
    row = play(daemon, "zero_increments", env=ALWAYS | ON_REFERENCE).routines["daxpy"]
    assert (row["offloaded"], row["local"]) == (1, {"sequential": 1})


@needs_reference
def test_the_programs_own_xerbla_hears_of_an_invalid_argument(daemon):
    report = play(daemon, "invalid_argument", env=ALWAYS | ON_REFERENCE)
    assert "DGEMM parameter number 8 had an illegal value" in report.stdout
    row = report.routines["dgemm"]
    assert (row["offloaded"], row["local"]) == (1, {"invalid": 1})


def test_errno_and_floating_point_flags_are_kept(daemon, sandbox):
    assert play(daemon, "surroundings").routines["dscal"]["offloaded"] == 1
    assert play(sandbox, "surroundings").routines["dscal"]["local"] == {"no_daemon": 1}


# Threads, processes and failures


@pytest.mark.parametrize(
    ("scenario", "calls"), [("threads", 40), ("forks", 47), ("closed_descriptors", 2)]
)
def test_every_call_is_offloaded(daemon, scenario, calls):
    report = play(daemon, scenario)
    assert report.routines["dgemm"]["offloaded"] == calls and not report.local


def test_staging_memory_is_reused_and_ends_with_the_program(daemon, client):
    def arrays():
        return {each["id"] for each in client.call("array.list")}

    eventually(lambda: not arrays(), "earlier programs' arrays to go")
    with Conversation(daemon, ALWAYS) as program:
        program.multiply(300)
        first = arrays()
        program.multiply(200)
        program.multiply(301)
        assert arrays() == first and len(first) == 3
    eventually(lambda: not arrays(), "the arrays to go")


def test_a_daemon_that_dies_in_mid_call_and_returns(start_daemon):
    daemon = start_daemon()
    with Conversation(daemon, ALWAYS) as program:
        program.multiply(200)
        with stopped_worker(daemon):
            program.ask(200)
            eventually(lambda: jobs(daemon, "running") + jobs(daemon, "queued"), "the job")
            daemon.kill()
        program.hear()
        program.multiply(200)
        daemon.start()
        eventually(lambda: program.multiply(200) and jobs(daemon), "the program to reconnect")
    row = program.report.routines["dgemm"]
    assert row["offloaded"] == 2 and row["local"]["no_daemon"] >= 2


def test_a_refused_call_runs_locally(start_daemon):
    with Conversation(start_daemon("--host-memory", "8MiB"), ALWAYS) as program:
        program.multiply(800)
        program.multiply(200)
    row = program.report.routines["dgemm"]
    assert (row["offloaded"], row["local"]) == (1, {"refused": 1})
    assert "--host-memory is 8" in program.report.last_failure


@needs_reference
def test_auto_does_not_wait_for_a_stuck_daemon_and_uses_it_later(start_daemon):
    """Any device beats the reference BLAS many times over."""
    daemon = start_daemon()
    with Conversation(daemon, ON_REFERENCE) as program:
        with stopped_worker(daemon):
            for _ in range(4):
                program.multiply(800)
        eventually(lambda: program.multiply(800) and jobs(daemon) > 1, "a call to be offloaded")
    assert program.report.local["busy"] >= 2
    assert program.report.offloaded > 0


# hcd exec


def test_the_report_says_why_calls_stayed_local(daemon):
    """Also for a program's children, and though it is killed."""
    child = "import numpy; a = numpy.ones((2000, 2000)); a @ a[0]; a[:9, :8] @ a[:8, :7]"
    parent = (
        "import os, subprocess, sys\n"
        "for mode in ('auto', 'auto', 'never'):\n"
        f"    subprocess.run([sys.executable, '-c', {child!r}],\n"
        "                   env=os.environ | {'HCD_BLAS_OFFLOAD': mode})\n"
        "os.kill(os.getpid(), 9)"
    )
    command = ["hcd", "exec", "--report", "--", sys.executable, "-c", parent]
    with daemon.popen(*command, env=sanitizer_variables(), stderr=subprocess.PIPE) as process:
        text = process.stderr.read().decode()
    assert process.returncode == -signal.SIGKILL
    assert re.search(r"ROUTINE +CALLS +TIME +OFFLOADED +TOO SMALL +PREDICTED SLOWER +SWITCH", text)
    assert re.search(r"^dgemm +3 +\S+ \S+ +0 +2 +- +1$", text, re.MULTILINE), text
    assert re.search(r"^dgemv +3 +\S+ \S+ +0 +- +2 +1$", text, re.MULTILINE), text
    assert "PREDICTED SLOWER: stayed local, as connecting, copying and computing" in text


def test_the_report_says_when_there_was_no_call(sandbox):
    done = sandbox.command("hcd", "exec", "--report", "--", "echo", "hi", env=sanitizer_variables())
    assert done.stdout == "hi\n" and "saw no BLAS call" in done.stderr


def test_bad_settings_are_named_and_ignored(daemon):
    env = {"HCD_BLAS_OFFLOAD": "alwys", "HCD_BLAS_PRECISION": "exact"}
    offload, precision = run(daemon, sys.executable, SCENARIOS, "product", env=env).complaints
    assert 'HCD_BLAS_OFFLOAD must be auto, always or never, not "alwys"' in offload
    assert 'HCD_BLAS_PRECISION must be auto, ieee or fast, not "exact"' in precision


@pytest.mark.parametrize("flags", [[], ["--report"]])
def test_exec_keeps_the_environment_and_the_status(sandbox, flags):
    others = sanitizer_variables().get("LD_PRELOAD", "libm.so.6")
    env = sanitizer_variables() | {"LD_PRELOAD": others}
    script = 'echo "$LD_PRELOAD $HCD_SOCKET $1"; exit 42'
    command = ["hcd", "exec", *flags, "--socket", "here", "--"]
    done = sandbox.command(*command, "sh", "-c", script, "sh", "--json", env=env, status=42)
    assert done.stdout == f"{others}:{LIBRARY} {sandbox.folder}/here --json\n"
    assert "cannot run ./absent" in sandbox.command(*command, "./absent", status=127).stderr


@pytest.mark.parametrize("flags", [[], ["--report"]])
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 7), (signal.SIGHUP, -1)])
def test_signals_reach_the_program(sandbox, flags, number, status):
    command = ["hcd", "exec", *flags, "--", "bash", "-c", "trap 'exit 7' TERM; echo; read"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with sandbox.popen(*command, env=sanitizer_variables(), **pipes) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait() == status
