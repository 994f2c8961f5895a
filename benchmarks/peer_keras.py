"""Keras `fit` on TensorFlow, tuned: many steps per call, no XLA, and the batches made beforehand."""

from collections.abc import Callable

import keras
import tensorflow as tf
from keras import layers

from benchmarks.trials import TrialTimer
from benchmarks.workloads import Workload
from tf1_mnist.datasets.dataset import Datasets


def _build_hidden_layers(name: str, width: int) -> list[keras.Layer]:
    if not width:
        return [layers.Dense(256, "relu") for _ in range(2 if name == "mlp" else 0)]
    activation = "elu" if name == "elu" else "relu"
    stack = [layers.Reshape((28, 28, 1))]
    for filters in (width, 2 * width):  # pooling before the activation, as ours does
        stack += [
            layers.Conv2D(filters, 5, padding="same"),
            layers.MaxPool2D(),
            layers.Activation(activation),
        ]
    return [*stack, layers.Flatten(), layers.Dense(1024, activation), layers.Dropout(0.5)]


def build_model(workload: Workload, mnist: Datasets, timer: TrialTimer) -> tuple[Callable, Callable]:
    name = workload.model
    model = keras.Sequential(
        [keras.Input((784,)), *_build_hidden_layers(name, workload.width), layers.Dense(10)]
    )
    reduction = "sum" if workload.summed_loss else "sum_over_batch_size"
    steps_per_call = min(25, workload.steps_per_trial)
    model.compile(
        (keras.optimizers.SGD if name == "sgd" else keras.optimizers.Adam)(workload.learning_rate),
        keras.losses.CategoricalCrossentropy(from_logits=True, reduction=reduction),
        steps_per_execution=steps_per_call,
        jit_compile=False,
    )
    examples = tf.data.Dataset.from_tensor_slices((mnist.train.images, mnist.train.labels))
    batches = examples.batch(workload.batch_size, drop_remainder=True).cache()
    batches.reduce(0, lambda count, _: count + 1)  # fills the cache

    def train() -> None:
        count = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda *_, **__: timer.count_steps(steps_per_call)
        )
        model.fit(batches.repeat(), steps_per_epoch=10**8, callbacks=[count], shuffle=False, verbose=0)

    def evaluate() -> float:
        predictions = model.predict(mnist.validation.images, batch_size=200, verbose=0).argmax(1)
        return float((predictions == mnist.validation.labels.argmax(1)).mean())

    return train, evaluate
