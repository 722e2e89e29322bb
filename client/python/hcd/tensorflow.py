"""TensorFlow's matrix products as hcd jobs, with their gradients."""

from __future__ import annotations

import functools
import os
from typing import Any, Unpack

from ._attachment import Attachment
from .blas import Precision
from .errors import importing
from .jobs import Options, check_options

with importing("hcd.tensorflow", "hcd[tensorflow]"):
    import keras
    import tensorflow as tf

__all__ = ["Dense", "attach", "matmul"]

_DTYPES = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")
_attachment = Attachment(None, "tensorflow")


def attach(address: str | os.PathLike[str] | None) -> None:
    """Sends later products to that daemon, and not to the one that `hcd.connect()` finds."""
    global _attachment
    _attachment = Attachment(address, "tensorflow")


def _multiply(a: Any, b: Any, arguments: dict[str, Any]) -> Any:
    operation = "gemm" if a.ndim == b.ndim == 2 else "gemm_batched"
    return _attachment.run(lambda hcd: getattr(hcd, operation)(a, b, **arguments))


def _product(a: Any, b: Any, adjoint_a: bool, adjoint_b: bool, settings: dict[str, Any]) -> Any:
    """Of two matrices or two batches. Gradients are products too, so they have gradients."""
    letters = {"transa": "C" if adjoint_a else "N", "transb": "C" if adjoint_b else "N"}
    multiply = functools.partial(_multiply, arguments=letters | settings)

    def forward(a: Any, b: Any) -> Any:
        if tf.executing_eagerly():
            c = tf.convert_to_tensor(multiply(a.numpy(), b.numpy()))
        else:
            c = tf.numpy_function(multiply, [a, b], a.dtype, stateful=False, name="HcdMatMul")
            sizes = [a.shape[-1 if adjoint_a else -2], b.shape[-2 if adjoint_b else -1]]
            c.set_shape(a.shape[:-2].concatenate(sizes))

        def backward(upstream: Any) -> tuple[Any, Any]:
            d = tf.convert_to_tensor(upstream)
            of_a = (b, d, adjoint_b, True) if adjoint_a else (d, b, False, not adjoint_b)
            of_b = (d, a, True, adjoint_a) if adjoint_b else (a, d, not adjoint_a, False)
            return _product(*of_a, settings), _product(*of_b, settings)

        return c, backward

    return tf.custom_gradient(forward)(a, b)


def _reshaped(tensor: Any, leading: Any, kept: int) -> Any:
    """With other dimensions before its last `kept`."""
    return tf.reshape(tensor, tf.concat([leading, tf.shape(tensor)[-kept:]], 0))


def _batch(tensor: Any, shape: Any) -> Any:
    whole = tf.broadcast_to(tensor, tf.concat([shape, tf.shape(tensor)[-2:]], 0))
    return _reshaped(whole, [tf.reduce_prod(shape)], 2)


def _check(a: Any, b: Any, transpose_a: bool, transpose_b: bool) -> Any:
    """The product's shape, as far as it is known."""
    if a.dtype != b.dtype or a.dtype.name not in _DTYPES:
        known = ", ".join(_DTYPES)
        raise TypeError(f"matmul takes one of {known}, not {a.dtype.name} and {b.dtype.name}")
    if min(a.shape.rank or 0, b.shape.rank or 0) < 2:
        raise ValueError(f"matmul takes matrices of a known rank, not {a.shape} and {b.shape}")
    rows, left = a.shape.as_list()[-2:][:: -1 if transpose_a else 1]
    right, columns = b.shape.as_list()[-2:][:: -1 if transpose_b else 1]
    if None not in (left, right) and left != right:
        raise ValueError(f"matmul cannot multiply {a.shape} by {b.shape}: {left} is not {right}")
    return tf.broadcast_static_shape(a.shape[:-2], b.shape[:-2]).concatenate([rows, columns])


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    *,
    precision: Precision = "auto",
    **options: Unpack[Options],
) -> Any:
    """As `tf.matmul`, batches included. It works in `tf.function`, but not under XLA."""
    check_options("matmul", options)
    settings = {**options, "precision": precision, "keep": False}
    a = tf.convert_to_tensor(a)
    b = tf.convert_to_tensor(b, dtype_hint=a.dtype)
    shape = _check(a, b, transpose_a, transpose_b)
    if a.dtype.is_complex:  # a transpose is the adjoint of the conjugate
        a, b = tf.math.conj(a) if transpose_a else a, tf.math.conj(b) if transpose_b else b

    if shape.rank == 2:
        return _product(a, b, transpose_a, transpose_b, settings)
    if b.shape.rank == 2 and not transpose_a:
        leading = tf.shape(a)[:-1]
        rows = _reshaped(a, [tf.reduce_prod(leading)], 1)
        c = _reshaped(_product(rows, b, False, transpose_b, settings), leading, 1)
    else:
        leading = tf.broadcast_dynamic_shape(tf.shape(a)[:-2], tf.shape(b)[:-2])
        c = _product(_batch(a, leading), _batch(b, leading), transpose_a, transpose_b, settings)
        c = _reshaped(c, leading, 2)
    return tf.ensure_shape(c, shape)


class Dense(keras.layers.Dense):
    """Keras's Dense layer, whose product runs on that `device` of hcd's."""

    def __init__(
        self, *args: Any, device: str | None = None, precision: Precision = "auto", **keys: Any
    ) -> None:
        super().__init__(*args, **keys)
        self.device = device
        self.precision = precision
        self.supports_jit = False

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        kernel = tf.cast(self.kernel, self.compute_dtype)
        inputs = tf.cast(inputs, self.compute_dtype)
        outputs = matmul(inputs, kernel, precision=self.precision, device=self.device)
        if self.bias is not None:
            outputs += tf.cast(self.bias, self.compute_dtype)
        return outputs if self.activation is None else self.activation(outputs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "device": self.device, "precision": self.precision}


keras.saving.register_keras_serializable("hcd")(Dense)
