"""Trains one small network twice, on hcd's dense layers and on Keras's own, to the same loss."""

from typing import Any

import hcd.tensorflow
import keras
import numpy as np


def train(dense: Any, points: Any, labels: Any) -> list[float]:
    """The loss after each epoch."""
    keras.utils.set_random_seed(1)
    layers = [dense(32, activation="relu"), dense(32, activation="relu"), dense(2)]
    model = keras.Sequential([keras.Input([2]), *layers])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss)
    history = model.fit(points, labels, batch_size=128, epochs=20, shuffle=False, verbose=0)
    return list(history.history["loss"])


points = np.random.default_rng(1).uniform(-1, 1, (1024, 2)).astype(np.float32)
is_in_ring = abs(np.hypot(*points.T) - 0.7) < 0.18

for name, dense in [("hcd", hcd.tensorflow.Dense), ("Keras", keras.layers.Dense)]:
    losses = train(dense, points, is_in_ring.astype(np.int32))
    print(f"{name}: the loss fell from {losses[0]:.6f} to {losses[-1]:.6f}")
