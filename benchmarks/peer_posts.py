"""The posts' graphs and loops with plain ops, their own kind of session, and TensorFlow's defaults."""

import itertools
from collections.abc import Callable

import numpy as np
import tensorflow.compat.v1 as tf

from benchmarks.trials import TrialTimer
from benchmarks.workloads import MLP_STEPS_PER_EPOCH, Workload
from tf1_mnist.datasets.dataset import Datasets


def _build_cnn(name: str, width: int, x: tf.Tensor, keep_prob: tf.Tensor) -> tf.Tensor:
    def create_variables(*shape: int) -> tuple[tf.Variable, tf.Variable]:
        bias = tf.random_normal(shape[-1:]) if name == "logits" else tf.constant(0.1, shape=shape[-1:])
        return tf.Variable(tf.truncated_normal(shape, stddev=0.1)), tf.Variable(bias)

    activation = tf.nn.elu if name == "elu" else tf.nn.relu
    hidden = tf.reshape(x, [-1, 28, 28, 1])
    for channels in ((1, width), (width, 2 * width)):
        W, b = create_variables(5, 5, *channels)
        maps = tf.nn.conv2d(hidden, W, 1, "SAME")
        hidden = tf.nn.max_pool(
            activation(tf.nn.bias_add(maps, b) if name == "logits" else maps + b), 2, 2, "SAME"
        )
    W, b = create_variables(98 * width, 1024)
    hidden = tf.nn.dropout(activation(tf.matmul(tf.reshape(hidden, [-1, 98 * width]), W) + b), keep_prob)
    W, b = create_variables(1024, 10)
    return tf.matmul(hidden, W) + b


def _build_mlp(hidden: tf.Tensor) -> tf.Tensor:
    for size in (256, 256, 10):
        W, b = (tf.Variable(tf.random_normal([rows, size])) for rows in (hidden.shape[1], 1))
        hidden = tf.matmul(hidden, W) + b
        if size != 10:
            hidden = tf.nn.relu(hidden)
    return hidden


def build_model(workload: Workload, mnist: Datasets, timer: TrialTimer) -> tuple[Callable, Callable]:
    name = workload.model
    tf.disable_v2_behavior()
    tf.set_random_seed(0)  # with some initial weights, the wide network's log(softmax) is NaN at once
    x, y_ = tf.placeholder(tf.float32, [None, 784]), tf.placeholder(tf.float32, [None, 10])
    keep_prob = tf.placeholder(tf.float32)
    if workload.width:  # as in the posts, this session precedes its graph
        sess = tf.InteractiveSession()
    if workload.width:
        logits = _build_cnn(name, workload.width, x, keep_prob)
    elif name == "mlp":
        logits = _build_mlp(x)
    else:
        logits = tf.matmul(x, tf.Variable(tf.zeros([784, 10]))) + tf.Variable(tf.zeros([10]))
    if name in ("mlp", "logits"):
        loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels=y_, logits=logits))
    else:
        terms = y_ * tf.log(tf.nn.softmax(logits))
        loss = -tf.reduce_sum(terms) if workload.summed_loss else tf.reduce_mean(-tf.reduce_sum(terms, 1))
    optimizer = tf.train.GradientDescentOptimizer if name == "sgd" else tf.train.AdamOptimizer
    train_step = optimizer(workload.learning_rate).minimize(loss)
    accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), tf.argmax(y_, 1)), tf.float32))
    if not workload.width:
        sess = tf.Session()
    sess.run(tf.global_variables_initializer())

    def run(fetch: tf.Tensor, images: np.ndarray, labels: np.ndarray, keep: float = 1.0) -> float:
        return sess.run(
            fetch, {x: images, y_: labels, keep_prob: keep} if workload.width else {x: images, y_: labels}
        )

    def evaluate() -> float:
        return run(accuracy, mnist.validation.images, mnist.validation.labels)

    def train() -> None:
        for i in itertools.count():
            batch = mnist.train.next_batch(workload.batch_size)
            if workload.width and i % 100 == 0:
                run(accuracy, *batch)
            run(train_step, *batch, keep=0.5)
            timer.count_steps()
            if name == "adam" and i % 1000 == 0:
                evaluate()
                run(accuracy, mnist.test.images, mnist.test.labels)
            if name == "mlp" and (i + 1) % MLP_STEPS_PER_EPOCH == 0:
                evaluate()

    return train, evaluate
