"""The build's Python package, for the tests that load it."""

import contextlib
import doctest
import importlib
import os
import re
import sys

import pytest
from harness import BUILD, ROOT, sanitizer_variables

PATH = BUILD / "python"
MANUAL = ROOT / "docs/python.md"

# A sanitizer must be loaded before Python is, so test_python_builds.py runs these tests again.
if sanitizer_variables() and not os.environ.pop("LD_PRELOAD", None):
    pytest.skip("run with the sanitizer preloaded instead", allow_module_level=True)
sys.path.insert(0, str(PATH))

hcd = importlib.import_module("hcd")


def script_variables():
    """For a script that imports the package."""
    return {"PYTHONPATH": PATH} | sanitizer_variables()


@contextlib.contextmanager
def blocking(client, array):
    """Holds up whatever uses a shared array, from another connection."""
    lease = client.call("array.acquire", array.id, {"access": "update"})
    try:
        yield
    finally:
        client.call("array.release", lease)


def run_manual(framework):
    """Runs docs/python.md's examples: those under that framework's heading, or all before them."""
    general, *sections = re.split(r"^## (?=TensorFlow|Dask)", MANUAL.read_text(), flags=re.M)
    text = next(each for each in sections if each.startswith(framework)) if framework else general
    examples = "\n".join(re.findall(r"^```pycon\n(.*?)^```", text, re.M | re.S))
    test = doctest.DocTestParser().get_doctest(examples, {}, MANUAL.name, None, None)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert outcome.attempted and not outcome.failed
