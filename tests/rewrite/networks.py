"""Networks for the rewrite's tests. The same arguments give the same weights and dropout masks."""

from types import SimpleNamespace

import numpy as np
import tensorflow.compat.v1 as tf

from tf1_mnist.rewrite.analysis import find_ancestors
from tf1_mnist.rewrite.optimizer import get_optimizer
from tf1_mnist.runtime.session import Session


@tf.custom_gradient
def tanh_with_custom_gradient(x):
    return tf.tanh(x), lambda upstream: upstream * tf.cos(x) / 2


def relu_with_overridden_gradient(x):
    with x.graph.gradient_override_map({"Relu": "Identity"}):
        return tf.nn.relu(x)


ACTIVATIONS = [
    *[tf.nn.relu] * 8,
    *(tf.nn.relu6, tf.nn.elu, tf.tanh, tf.sigmoid, tf.nn.leaky_relu, lambda x: x),
    *(tf.nn.swish, tf.abs, lambda x: tf.nn.leaky_relu(x, alpha=-0.5)),  # not monotonic
    *(tanh_with_custom_gradient, relu_with_overridden_gradient),
]
# Adam's first step is the gradient's sign, so a large epsilon keeps rounding noise small.
OPTIMIZERS = [
    lambda: tf.train.GradientDescentOptimizer(0.02),
    lambda: tf.train.MomentumOptimizer(0.02, 0.9),
    lambda: tf.train.AdamOptimizer(0.02, epsilon=0.1),
    lambda: tf.train.RMSPropOptimizer(0.02),
]


def build_train_step(kind, loss, optimizer, is_ordered):
    """Only `minimize` orders the updates after the reads. `is_ordered` does so for the reference."""
    if kind in (1, 2):
        return optimizer.minimize(loss, gate_gradients=kind)
    variables = [item for item in tf.trainable_variables() if item.op in find_ancestors([loss.op])]
    gradients = tf.gradients(loss, variables)
    if kind == "clipped":
        gradients = [tf.clip_by_norm(gradient, 1.0) for gradient in gradients]
    pairs = list(zip(tf.tuple(gradients) if is_ordered else gradients, variables, strict=True))
    if kind == "assign":
        updates = []
        for gradient, variable in pairs:
            with tf.control_dependencies([gradient]):  # so that this read follows any `halve_first`
                updates.append(variable.assign(variable - 0.02 * gradient))
        return tf.group(updates)
    return optimizer.apply_gradients(pairs)


def build_random_network(seed, is_ordered=False):
    rng = np.random.default_rng(seed)

    def choose(*choices):
        return choices[rng.integers(len(choices))]

    def create_variable(*shape):
        values = rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[:-1])))
        return tf.Variable(values, use_resource=bool(seed % 2))

    def halve_first(variable, after=()):
        with tf.control_dependencies(after):
            updates = [variable.assign(variable / 2)] if rng.random() < 0.15 else []
        return tf.control_dependencies(updates)

    size = choose(7, 8, 10, 12, 16)
    x = hidden = tf.placeholder(tf.float32, [None, size, choose(size, size, size, size + 2), choose(1, 1, 3)])
    inner_tensors, penalties = [], []
    for _ in range(rng.integers(1, 4)):
        side, channels = min(hidden.shape.as_list()[1:3]), int(rng.integers(1, 6))
        height = int(rng.integers(1, 6))
        kernel = create_variable(
            height, choose(height, height, height, 2), hidden.shape.as_list()[3], channels
        )
        padding = choose("SAME", "SAME", "VALID") if side > 5 else "SAME"
        stride = 1 if kernel.shape[:2] == (1, 1) else choose(1, 1, 1, 2)  # plain TensorFlow gets that wrong
        with halve_first(kernel):  # only the block's first op gets the control edge
            inner_tensors.append(hidden := tf.nn.conv2d(tf.identity(hidden), kernel, stride, padding))
        bias = create_variable(channels)
        hidden = choose(hidden, hidden + bias, bias + hidden, tf.nn.bias_add(hidden, bias))
        if rng.random() < 0.1:
            hidden += create_variable(*hidden.shape.as_list()[1:])
        inner_tensors.append(hidden := choose(*ACTIVATIONS)(hidden))
        if rng.random() < 0.1:
            penalties.append(tf.reduce_mean(hidden**2))
        if pool := choose(None, tf.nn.max_pool, tf.nn.max_pool, tf.nn.avg_pool):
            inner_tensors.append(hidden := pool(hidden, choose(2, 2, 2, 2, 2, 3), 2, "SAME"))
        if rng.random() < 0.3:
            hidden = tf.nn.dropout(hidden, rate=0.3, seed=seed + 1)
    input_count = hidden.shape[1:].num_elements()
    with halve_first(weights := create_variable(input_count, choose(4, 40))):
        output = tf.matmul(tf.reshape(hidden, [-1, input_count]), weights)
    op_count = len(x.graph.get_operations())
    with halve_first(choose(kernel, weights), after=[output]):  # between the forward and the backward pass
        is_feedable = len(x.graph.get_operations()) == op_count  # a feed would cut that update's ordering
        loss = tf.reduce_mean(tf.square(output - 1)) + sum(penalties)
    kind = choose(1, 2, "apply", "clipped", "assign")
    train_step = build_train_step(kind, loss, choose(*OPTIMIZERS)(), is_ordered)
    return SimpleNamespace(
        x=x, inner_tensors=[*inner_tensors, output], loss=loss, train_step=train_step, is_feedable=is_feedable
    )


def build_cnn(width=32, dilation=1, seed=None):
    """The posts' layers, with ELU, whose derivative is continuous."""
    rng = np.random.default_rng(0)

    def create_variable(*shape):
        return tf.Variable(0.03 * rng.standard_normal(shape, np.float32))

    net = SimpleNamespace(x=tf.placeholder(tf.float32, [None, 28, 28, 1], "x"))
    hidden = net.x
    for index, channels in enumerate([(1, width), (width, 2 * width)], 1):
        conv = tf.nn.conv2d(
            hidden, create_variable(5, 5, *channels), 1, "SAME", dilations=dilation if index == 2 else 1
        )
        hidden = tf.nn.elu(conv + create_variable(channels[1]), f"conv{index}")
        hidden = tf.nn.max_pool(hidden, 2, 2, "SAME", name=f"pool{index}")
    net.matmul = tf.matmul(tf.reshape(hidden, [-1, 98 * width]), create_variable(98 * width, 512))
    net.dropped = tf.nn.dropout(tf.nn.elu(net.matmul), rate=0.5, seed=seed)
    net.logits = tf.matmul(net.dropped, create_variable(512, 10), name="logits")
    net.loss = tf.reduce_mean(tf.square(net.logits - 1), name="loss")
    net.train_step = tf.train.GradientDescentOptimizer(0.01).minimize(net.loss)
    return net


def create_session(session_type=Session):
    """An optimizing session with initialized variables."""
    optimizer = get_optimizer(tf.get_default_graph())
    optimizer.is_enabled, optimizer.thresholds = True, optimizer.thresholds._replace(min_inference_macs=0)
    sess = session_type()
    sess.run(tf.global_variables_initializer())
    return sess


def get_clones():
    return [clone for clone in get_optimizer(tf.get_default_graph()).clones.values() if clone]


def assert_close(actual, expected, tolerance=1e-4):
    for actual_value, expected_value in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        if expected_value is None:
            assert actual_value is None
        else:
            atol = tolerance * np.abs(expected_value).max() + 1e-6
            np.testing.assert_allclose(actual_value, expected_value, rtol=0, atol=atol)
