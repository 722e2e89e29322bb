"""The installed tree and the Debian package, used from outside the checkout."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Daemon, eventually
from harness.machine import BUILD, ROOT

CACHE = (BUILD / "CMakeCache.txt").read_text() if (BUILD / "CMakeCache.txt").exists() else ""
pytestmark = pytest.mark.skipif(
    "HCD_SANITIZE:STRING=\n" not in CACHE, reason="needs a build folder without sanitizers"
)


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libhcd.so")).parent


def test_a_program_builds_with_pkg_config_alone(prefix, libdir, daemon, tmp_path):
    env = os.environ | {"PKG_CONFIG_LIBDIR": str(libdir / "pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "hcd", env=env).split()
    source = prefix / "share/doc/hcd/examples/shared_arrays.c"
    output_of("cc", "-std=c11", "-Wall", "-Werror", source, *flags, "-o", tmp_path / "ring")
    assert "12870" in daemon.command(tmp_path / "ring", env={"LD_LIBRARY_PATH": libdir}).stdout


def test_a_program_builds_with_the_cmake_package_of_a_moved_tree(prefix, daemon, tmp_path):
    shutil.copytree(prefix, tmp_path / "moved", symlinks=True)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(ring C)\nfind_package(hcd 0.1 REQUIRED)\n"
        "add_executable(ring moved/share/doc/hcd/examples/shared_arrays.c)\n"
        "target_link_libraries(ring hcd::hcd)\n"
    )
    build = tmp_path / "build"
    output_of("cmake", "-GNinja", "-S", tmp_path, "-B", build, f"-Dhcd_ROOT={tmp_path}/moved")
    output_of("cmake", "--build", build)
    assert str(tmp_path / "moved") in output_of("ldd", build / "ring")
    assert "12870" in daemon.command(build / "ring").stdout


def test_the_library_exports_just_what_its_header_declares(prefix, libdir):
    symbols = output_of("nm", "--dynamic", "--defined-only", libdir / "libhcd.so")
    exported = set(re.findall(r" [^A] (\w+)", symbols))
    header = re.sub(r"/\*.*?\*/", "", (prefix / "include/hcd.h").read_text(), flags=re.S)
    assert exported == set(re.findall(r"^(?!static|typedef|#)\w.*?\b(hcd_\w+)\(", header, re.M))
    assert "[libhcd.so.1]" in output_of("readelf", "--dynamic", libdir / "libhcd.so")


@pytest.mark.parametrize("scope", ["system", "user"])
def test_systemd_accepts_the_units(prefix, scope, tmp_path):
    units = sorted((prefix / "lib/systemd" / scope).iterdir())
    env = os.environ | {"MANPATH": str(prefix / "share/man"), "XDG_RUNTIME_DIR": str(tmp_path)}
    assert [unit.name for unit in units] == ["hcd.service", "hcd.socket"]
    assert f"ExecStart={prefix}/bin/hcd serve" in units[0].read_text()
    assert output_of("systemd-analyze", f"--{scope}", "verify", *units, env=env) == ""


def test_the_manual_pages_have_every_command_and_option(prefix, sandbox):
    def page(name):
        path = next((prefix / "share/man").rglob(name))
        assert output_of("groff", "-man", "-ww", "-z", path) == ""
        return output_of("groff", "-man", "-Tascii", "-P-cbou", "-rLL=999n", path)

    usage = sandbox.command("hcd", "--help").stdout
    commands = re.findall(r"^  ([a-z]+) ", usage, re.M)
    manual = page("hcd.1")
    assert "serve" in commands
    for command in commands:
        options = re.findall(r"--[a-z-]+", sandbox.command("hcd", command, "--help").stdout)
        assert all(word in manual for word in [f"hcd {command}", *options]), command
    options = re.findall(r"--[a-z-]+", sandbox.command("hc-submit", "--help").stdout)
    manual = page("hc-submit.1")
    assert options and all(option in manual for option in options)
    assert "keep_results" in page("hcd.ini.5")
    header = (prefix / "include/hcd.h").read_text()
    assert all(name in header for name in re.findall(r"hcd_\w+", page("libhcd.3")))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("hcd dr", ["drain"]),
        ("hcd drain c", ["cpu0"]),
        ("hcd serve --sta", ["--state-dir"]),
        ("hcd get $", ["$(false) x"]),
        ("hc-submit transp", ["transpose"]),
        ("hc-submit gemm --prio", ["--priority"]),
        ("hc-submit gemm --priority h", ["high"]),
    ],
)
def test_bash_completes(prefix, daemon, line, expected):
    (daemon.folder / "a.csv").write_text("1\n")
    daemon.command("hcd", "put", "a.csv", "--name", "$(false) x", "--replace")
    script = """source "$1"; read -ra COMP_WORDS <<<"$2"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _hcd_complete "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\\n' "${COMPREPLY[@]}" """
    completion = prefix / "share/bash-completion/completions/hcd"
    env = {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    done = daemon.command("/bin/bash", "-c", script, "bash", completion, line, env=env)
    assert done.stdout.splitlines() == expected


def test_zsh_completes_in_a_terminal(prefix, sandbox):
    def tmux(*arguments):
        return sandbox.command(shutil.which("tmux"), "-S", "tmux", *arguments).stdout

    (sandbox.folder / ".zshrc").write_text(
        f"fpath+={prefix}/share/zsh/site-functions path=({prefix}/bin $path) PS1='ready '\n"
        "autoload compinit; compinit -u\n"
    )
    tmux("new-session", "-d", "zsh")
    try:
        eventually(lambda: "ready" in tmux("capture-pane", "-p"), "the prompt")
        tmux("send-keys", "hcd ser", "Tab", "--sta", "Tab")
        eventually(lambda: "hcd serve --state-dir" in tmux("capture-pane", "-p"), "the completion")
    finally:
        tmux("kill-server")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package") / "new"
    env = os.environ | {"HCD_BUILD": str(BUILD)}
    output_of(ROOT / "deploy/package", folder, env=env)
    return next(folder.glob("hcd_*.deb"))


def test_the_package_runs_a_gemm(package, program_cache, tmp_path):
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert "libuv1" in depends and "libsqlite3" in depends and "@" not in depends

    output_of("dpkg-deb", "--extract", package, tmp_path)
    programs = tmp_path / "usr/bin"
    daemon = Daemon(cache=program_cache, config=(tmp_path / "etc/hcd/hcd.ini").read_text())
    daemon.programs = programs
    with daemon:
        example = tmp_path / "usr/share/doc/hcd/examples/gemm.msgpack"
        assert "verified" in daemon.command("hc-submit", example, "--verify").stderr
        worker = daemon.connect().devices()["cpu0"]["pid"]
        assert Path(f"/proc/{worker}/exe").resolve() == programs / "hcd-worker"
        preloaded = daemon.command("hcd", "exec", "--", "printenv", "LD_PRELOAD").stdout
        assert preloaded.startswith(str(tmp_path))
