"""hcd.tensorflow beside TensorFlow's own products. test_python_builds.py runs these."""

import re
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import ROOT, random_array
from package import hcd, run_manual, script_variables

import hcd.tensorflow  # isort: skip


@pytest.fixture(autouse=True)
def attached(daemon):
    hcd.tensorflow.attach(daemon.socket)


def count_done(client):
    return client.call("status")["jobs"]["done"]


def derivatives(matmul, a, b, **flags):
    """The product, the gradients of a function of it, and those of a function of them."""
    with tf.GradientTape() as outer:
        outer.watch([a, b])
        with tf.GradientTape() as inner:
            inner.watch([a, b])
            c = matmul(a, b, **flags)
            loss = tf.reduce_sum(tf.sin(c))
        first = inner.gradient(loss, [a, b])
        penalty = sum(tf.reduce_sum(each * each) for each in first)
    return [c, *first, *outer.gradient(penalty, [a, b])]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("batches", [[(), ()], [(2, 3), ()], [(), (2,)], [(2, 1), (3,)]], ids=str)
def test_products_and_gradients(client, rng, wrap, dtype, batches):
    before = count_done(client)
    for transpose_a, transpose_b in np.ndindex(2, 2):
        flags = {"transpose_a": bool(transpose_a), "transpose_b": bool(transpose_b)}
        a = tf.constant(random_array(rng, batches[0] + ((4, 5) if transpose_a else (5, 4)), dtype))
        b = tf.constant(random_array(rng, batches[1] + ((3, 4) if transpose_b else (4, 3)), dtype))
        ours = wrap(derivatives)(hcd.tensorflow.matmul, a, b, **flags)
        for actual, expected in zip(ours, derivatives(tf.matmul, a, b, **flags), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9, strict=True)
    assert count_done(client) >= before + 4 * 3


def test_sizes_that_a_graph_does_not_know():
    @tf.function(input_signature=[tf.TensorSpec([None, None, 4])])
    def project(x):
        y = hcd.tensorflow.matmul(x, tf.ones([4, 2]))
        assert y.shape.as_list() == [None, None, 2]
        return y

    for shape in (1, 3), (5, 2), (0, 2):
        np.testing.assert_array_equal(project(tf.ones([*shape, 4])), np.full([*shape, 2], 4))


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32])
def test_tensors_go_in(connection, dtype):
    a = tf.constant([[1, 2], [3, 4]], dtype)
    for c in connection.gemm(a, a), connection.array(a) @ a, hcd.tensorflow.matmul(a, a):
        assert np.asarray(c).dtype == dtype.as_numpy_dtype
        assert np.asarray(c).astype(float).tolist() == [[7, 10], [15, 22]]


def test_refusals(sandbox):
    square = tf.ones([2, 2])
    with pytest.raises(TypeError, match="not float32 and int32"):
        hcd.tensorflow.matmul(square, tf.ones([2, 2], tf.int32))
    with pytest.raises(ValueError, match="2 is not 3"):
        hcd.tensorflow.matmul(square, tf.ones([3, 2]))
    with pytest.raises(ValueError, match="matrices"):
        hcd.tensorflow.matmul(square, square[0])
    with pytest.raises(TypeError, match="devise"):
        hcd.tensorflow.matmul(square, square, devise="cpu")
    hcd.tensorflow.attach(sandbox.socket)
    with pytest.raises(hcd.NoDaemon):
        hcd.tensorflow.matmul(square, square)
    with pytest.raises(tf.errors.OpError, match="hcd serve"):
        tf.function(hcd.tensorflow.matmul)(square, square)


def test_a_restart_goes_unnoticed(start_daemon):
    daemon = start_daemon()
    hcd.tensorflow.attach(daemon.socket)
    for _ in range(2):
        assert hcd.tensorflow.matmul([[2.0]], [[3.0]]) == 6
        daemon.restart()


def test_a_model_is_saved_and_loaded(client, rng, tmp_path):
    layer = hcd.tensorflow.Dense(3, activation="relu", device="cpu", precision="ieee")
    model = keras.Sequential([keras.Input([7, 4]), layer])
    with pytest.warns(UserWarning, match="jit_compile"):
        model.compile(jit_compile=True)
    layer.bias.assign([1, -1, 0.5])
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].get_config() == layer.get_config()

    x, before = random_array(rng, (2, 7, 4), "float32"), count_done(client)
    kernel, bias = layer.get_weights()
    expected = np.maximum(x @ kernel + bias, 0)
    np.testing.assert_allclose(loaded.predict(x, verbose=0), expected, atol=1e-5)
    assert count_done(client) > before


def test_the_example_trains_to_the_same_loss(daemon, client):
    before = count_done(client)
    script = ROOT / "examples/python/train.py"
    printed = daemon.command(sys.executable, script, env=script_variables()).stdout
    ours, theirs = np.array(re.findall(r"from (\S+) to (\S+)", printed), float)
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
    assert ours[1] < ours[0] / 2
    assert count_done(client) - before >= 20 * 8 * (3 + 5)  # epochs, batches, and their products


def test_the_manual():
    run_manual("TensorFlow")
