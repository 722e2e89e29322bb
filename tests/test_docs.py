"""The manual's examples run, and its links lead somewhere."""

import doctest
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from harness import BUILD, ROOT, sanitizer_variables

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LIBRARY = ROOT / "docs/library.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def shell(daemon, command):
    """What the command prints on both streams, in a folder that has the examples."""
    if not (daemon.folder / "examples").exists():
        (daemon.folder / "examples").symlink_to(ROOT / "examples")
    env = {"PATH": f"{daemon.programs}:{os.environ['PATH']}"} | sanitizer_variables()
    words = [shutil.which("bash"), "-eo", "pipefail", "-c", command]
    return daemon.command(*words, env=env, stderr=subprocess.STDOUT).stdout


def test_the_tutorial(start_daemon):
    daemon = start_daemon()
    transcript = "".join(blocks(ROOT / "docs/tutorial.md", "console"))
    for step in re.split(r"^\$ ", transcript, flags=re.M)[1:]:
        command, expected = step.split("\n", 1)
        printed = shell(daemon, command)
        pattern = expected.replace("...\n", "...")
        assert doctest.OutputChecker().check_output(pattern, printed, doctest.ELLIPSIS), printed
    daemon.wait()


def make_files(folder):
    """Whatever the pages' commands name."""
    a = np.array([[4.0, 1], [1, 3]])
    for name in "ABLX":
        np.save(folder / f"{name}.npy", a)
    for name in "bx":
        np.save(folder / f"{name}.npy", a[0])
    np.savetxt(folder / "B.csv", a, delimiter=",")
    scipy.io.mmwrite(folder / "A.mtx", scipy.sparse.coo_matrix(a))
    subprocess.run(["gzip", "--keep", folder / "A.mtx"], check=True)
    (folder / "book.txt").write_text("to be or not to be\n")
    (folder / "jobs").mkdir()
    shutil.copy(ROOT / "examples/gemm.json", folder / "jobs/a.json")
    shutil.copy(ROOT / "examples/gemm.json", folder / "jobs/b.json")


@pytest.mark.parametrize(
    "name",
    [
        "README",
        "commands",
        "files",
        "operations",
        "sparse-arrays",
        "sparse-language",
        "user-kernels",
    ],
)
def test_commands_succeed(start_daemon, name):
    daemon = start_daemon()
    make_files(daemon.folder)
    lines = "".join(blocks(next(page for page in PAGES if page.stem == name), "sh")).splitlines()
    commands = [line for line in lines if re.match("hc-submit|hcd (?!exec|stop)", line)]
    assert commands
    if not any(command.startswith("hcd put") for command in commands):
        daemon.hcd("put", "A.npy", "--name", "A")
    for command in commands:
        shell(daemon, command)


def test_the_sparse_tutorial(daemon):
    page = ROOT / "docs/sparse-tutorial.md"
    program = blocks(page, "hsp")[0]
    (daemon.folder / "power.hsp").write_text(program)
    printed = shell(daemon, blocks(page, "sh")[0])
    assert float(re.search(r"^value: (.*)", printed, re.M)[1]) == pytest.approx(6)
    (daemon.folder / "power.hsp").write_text(program.replace("- value", "- vaule"))
    assert daemon.hcd("check", "power.hsp", status=2).stderr == blocks(page, "text")[0]


def test_the_c_examples(daemon):
    program, *fragments = blocks(LIBRARY, "c")
    surroundings = """
        #include <poll.h>
        struct hcd *hcd; struct hcd_view a, b; struct hcd_error error;
        void use(struct hcd_view, double), on_done(void *, enum hcd_status);
    """
    functions = [f"void fragment{i}(void) {{ {text} }}" for i, text in enumerate(fragments)]
    (daemon.folder / "a.c").write_text(
        "\n".join([program, surroundings, *functions])
        + "void use(struct hcd_view v, double s) {} void on_done(void *c, enum hcd_status s) {}"
    )
    flags = f"-I{ROOT}/client/include -L{BUILD}/lib -Wl,-rpath,{BUILD}/lib -lhcd"
    assert shell(daemon, f"cc -Wall -Werror a.c {flags} && ./a.out") == "19 22\n43 50\n"


def test_job_documents_name_real_operations(client):
    known = {op["name"] for op in client.call("ops")}
    texts = [text for page in PAGES for text in blocks(page, "json")]
    documents = [re.sub(r"\bARRAY\b", "[]", text) for text in texts if text.startswith('{"op"')]
    assert documents and {json.loads(text)["op"] for text in documents} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
