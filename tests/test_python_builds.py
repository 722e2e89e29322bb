"""Python in environments of its own: pip's builds, stock clients, frameworks and sanitizers."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from harness import BUILD, ROOT, sanitizer_variables

FRAMEWORKS = BUILD / "frameworks/bin/python"
DEFINE = "--config-settings=cmake.define.CMAKE_"
PRODUCT = "[[19. 22.]\n [43. 50.]]\n"
SCRIPT = """
import hcd, numpy, sys
assert hcd.__file__.startswith(sys.prefix)
print(numpy.asarray(hcd.connect().gemm([[1, 2], [3, 4]], [[5, 6], [7, 8]])))
"""


def downloads(test):
    reason = "needs the environment that tests/run --full makes"
    return pytest.mark.full(pytest.mark.skipif(not FRAMEWORKS.exists(), reason=reason)(test))


def run(*command, fails=False, **options):
    """What it prints on both streams."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(list(map(str, command)), **streams, **options)
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout


def run_tests(python, *arguments, **variables):
    command = python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments
    assert " passed" in run(*command, cwd=ROOT, env=os.environ | variables)


@pytest.mark.skipif(not sanitizer_variables(), reason="needs a build with sanitizers")
def test_under_the_sanitizers(request):
    modules = [f"tests/test_python{part}.py" for part in ("", "_arrays", "_waiting")]
    flags = ["--full"] if request.config.getoption("--full") else []
    run_tests(sys.executable, *flags, *modules, PYTHONMALLOC="malloc", **sanitizer_variables())


@pytest.mark.full
@pytest.mark.skipif(bool(sanitizer_variables()), reason="needs a build without sanitizers")
def test_the_benchmarks_run():
    assert run(ROOT / "tests/bench/run", "--shrink", "8", "cpu-python").count(": done") == 2


@downloads
@pytest.mark.parametrize("framework", ["tensorflow", "dask"])
def test_framework(framework):
    run_tests(FRAMEWORKS, f"tests/frameworks/check_{framework}.py")


def install(folder, *requirements):
    """A new environment's Python, which has those."""
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", *requirements, cwd=folder)
    return folder / "venv/bin/python"


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(FRAMEWORKS, "-m", "build", "--sdist", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("hcd-*.tar.gz"))


@downloads
def test_a_wheel_from_the_sdist(daemon, sdist, tmp_path):
    run(FRAMEWORKS, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist, cwd=tmp_path)
    wheel = next(tmp_path.glob("hcd-*-cp311-abi3-*.whl"))
    assert {"hcd/py.typed", "hcd/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    python = install(tmp_path, wheel)
    assert daemon.command(python, "-c", SCRIPT).stdout == PRODUCT

    module = next(tmp_path.glob("venv/lib/*/site-packages/hcd/_native.abi3.so"))
    assert run("nm", "-D", "--defined-only", "-j", module) == "PyInit__native\n"


@downloads
def test_a_git_url(start_daemon, tmp_path):
    """The repository is made anew from the working tree, which may have changes."""
    repository = tmp_path / "repository"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns(".git", "build", "build-*"))
    git = "git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for words in "init", "add .", "commit -m all":
        run(*git, *words.split())
    python = install(tmp_path, "--no-cache-dir", f"git+file://{repository}")
    shutil.rmtree(repository)
    assert start_daemon(scheme="tls").command(python, "-c", SCRIPT).stdout == PRODUCT


@downloads
def test_missing_headers_are_named(sdist, tmp_path):
    hidden = f"{DEFINE}IGNORE_PATH=/usr/include;/include", f"{DEFINE}DISABLE_FIND_PACKAGE_Python=ON"
    printed = run(FRAMEWORKS, "-m", "pip", "wheel", *hidden, sdist, cwd=tmp_path, fails=True)
    assert all(name in printed for name in ("python3-dev", "libmsgpack-dev", "uthash-dev")), printed


@downloads
def test_a_build_without_openssl(start_daemon, sdist, tmp_path):
    hidden = f"{DEFINE}DISABLE_FIND_PACKAGE_OpenSSL=ON"
    python = install(tmp_path, "--no-cache-dir", hidden, sdist)
    daemon = start_daemon(scheme="tls")
    assert "libssl-dev" in daemon.command(python, "-c", SCRIPT, status=1).stderr
    local = {"HCD_SOCKET": daemon.socket}
    assert daemon.command(python, "-c", SCRIPT, env=local).stdout == PRODUCT


STOCK_JOB = """
import os, struct
job = {"op": "gemm", "args": {"a": [[1, 2], [3, 4]], "b": [[5, 6], [7, 8]]}}
address = os.environ["HCD_SOCKET"]
"""
STOCK_CLIENTS = {
    ("aio-msgpack-rpc==0.2.0", None): """
import asyncio, aio_msgpack_rpc
async def main():
    client = aio_msgpack_rpc.Client(*await asyncio.open_unix_connection(address))
    return await client.call("run", job)
result = asyncio.run(main())
""",
    ("msgpack-rpc-python==0.4.1", "tcp"): """
import msgpackrpc
host, port = address.removeprefix("tcp://").split(":")
client = msgpackrpc.Client(msgpackrpc.Address(host, int(port)), 100, unpack_encoding="utf-8")
client.call("hello", {"token": open(os.environ["HCD_TOKEN_FILE"]).read().strip()})
result = client.call("wait", client.call("submit", job))
""",
}


@downloads
@pytest.mark.parametrize(("requirement", "scheme"), STOCK_CLIENTS)
def test_a_stock_client_runs_a_job(start_daemon, tmp_path, requirement, scheme):
    report = "print(struct.unpack('<4d', result['outputs']['c']['data']))"
    script = STOCK_JOB + STOCK_CLIENTS[requirement, scheme] + report
    done = start_daemon(scheme=scheme).command(install(tmp_path, requirement), "-c", script)
    assert done.stdout == "(19.0, 22.0, 43.0, 50.0)\n"
