"""For tests of the sparse language: running programs, and what to compare them with."""

import functools

import numpy as np
import pytest
import scipy.sparse
from harness import ROOT, Daemon, Ref
from harness.arrays import csr, from_inline

EXAMPLES = ROOT / "examples/sparse"

# Options of daemons, and of their jobs, that take the same program down different paths.
SHAPES = {
    "cpu": ({}, {}),
    "as-gpu": ({"config": "[device cpu]\nclass = gpu\n"}, {}),
    "two-devices": ({"cpus": 2}, {"device": "all"}),
    "gpu": ({"all_drivers": True, "config": "[device cpu]\nenabled = no\n"}, {}),
}


@functools.cache
def has_gpu():
    with Daemon(all_drivers=True) as daemon:
        return "gpu0" in daemon.connect().devices()


def shapes(*slow):
    """Parameters for the CPU, for a real GPU if there is one, and for those in a full run."""
    return ["cpu", *["gpu"] * has_gpu(), *(pytest.param(s, marks=pytest.mark.full) for s in slow)]


def example(name):
    return (EXAMPLES / f"{name}.hsp").read_text()


def arguments(source, params=None, **inputs):
    described = {
        name: csr(value) if scipy.sparse.issparse(value) else value
        for name, value in inputs.items()
    }
    return {"source": source, "inputs": described, "params": params or {}}


def decoded(client, output):
    if not isinstance(output, dict):
        return output
    if output.get("format") == "csr":
        parts = [decoded(client, output[part]) for part in ("values", "indices", "indptr")]
        return scipy.sparse.csr_matrix(tuple(parts), output["shape"])
    return client.get(Ref(output["ref"])) if "ref" in output else from_inline(output)


def run(client, source, params=None, options=None, **inputs):
    """The outputs, as numbers, NumPy arrays and SciPy matrices."""
    result = client.run("sparse", **arguments(source, params, **inputs), **options or {})
    return {name: decoded(client, output) for name, output in result["outputs"].items()}


def assert_same(actual, expected, what=""):
    """Exactly, with NaNs alike. Sparse ones must store the same entries too."""
    if scipy.sparse.issparse(expected):
        assert actual.shape == expected.shape, what
        np.testing.assert_array_equal(actual.indptr, expected.indptr, what)
        np.testing.assert_array_equal(actual.indices, expected.indices, what)
        actual, expected = actual.data, expected.data
    assert np.shape(actual) == np.shape(expected), what
    np.testing.assert_array_equal(actual, expected, what)
