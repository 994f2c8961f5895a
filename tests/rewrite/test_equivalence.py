"""An optimized call gives plain TensorFlow's values, and no original op changes."""

import collections

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from networks import assert_close, build_cnn, build_random_network, create_session, get_clones

from tf1_mnist.errors import UserError
from tf1_mnist.rewrite import analysis, layers, optimizer, ordering
from tf1_mnist.rewrite.passes import Thresholds
from tf1_mnist.runtime import gpu
from tf1_mnist.runtime.session import InteractiveSession, Session

pytestmark = [pytest.mark.oldest, pytest.mark.usefixtures("graph")]
ALWAYS_REPLACE = Thresholds(0, 1, 1000, max_dft_cost=np.inf, max_unreplaced_fraction=1)


@pytest.fixture
def images(mnist):
    return mnist.test_images[:20, :, :, None] / np.float32(255)


def serialize_nodes(graph):
    return {node.name: node.SerializeToString(deterministic=True) for node in graph.as_graph_def().node}


def run_random_calls(seed, session_type):
    """The results of random calls, whose feeds may include an inner tensor, and the final variables."""
    net, rng = build_random_network(seed, is_ordered=session_type is tf.Session), np.random.default_rng(seed)
    graph, results = tf.get_default_graph(), []
    optimizer.get_optimizer(graph).thresholds = ALWAYS_REPLACE
    with create_session(session_type) as sess:
        original_nodes = serialize_nodes(graph)
        for is_training in (True, False, True):
            batch_size = int(rng.integers(1, 5))
            fetches = [net.loss, *(tensor for tensor in net.inner_tensors if rng.random() < 0.15)]
            feeds = [
                net.x,
                *(tensor for tensor in net.inner_tensors if rng.random() < 0.05 * net.is_feedable),
            ]
            feed = {tensor: rng.standard_normal([batch_size, *tensor.shape[1:]]) for tensor in feeds}
            for _ in range(3):  # a race does not show every time
                results.append(sess.run([*fetches, net.train_step] if is_training else fetches, feed))
        assert original_nodes == serialize_nodes(graph)
        return results, sess.run(tf.global_variables())


def test_random_calls_on_random_networks(monkeypatch):
    monkeypatch.setattr(layers, "BATCH_PART_SIZE", 2)  # so that a batch of 4 is split
    cloned_types = collections.Counter()
    for seed in range(24):
        with tf.Graph().as_default():
            expected = run_random_calls(seed, tf.Session)
        with tf.Graph().as_default() as graph:
            assert_close(run_random_calls(seed, Session), expected, tolerance=1e-3)
        cloned_types.update({op.type for op in tf.Graph.get_operations(graph) if "/replacement/" in op.name})
    # im2col, DFT, matmul halves, each stage, and their gradients.
    op_types = [
        "GatherV2",
        "BatchMatMulV2",
        "AddN",
        "MaxPoolGrad",
        "AvgPoolGrad",
        "BiasAddGrad",
        "ReluGrad",
        "SplitV",
    ]
    assert all(cloned_types[op_type] >= 1 for op_type in op_types), cloned_types


@pytest.mark.parametrize(("width", "session_type"), [(32, Session), (64, InteractiveSession)])
def test_posts_networks_are_optimized_and_share_dropout_state(graph, images, width, session_type):
    net = build_cnn(width, seed=1)
    ours, plain = create_session(session_type), create_session(tf.Session)
    masks = []
    # The saliency call runs the original ops, so it must continue the clones' random sequence.
    for other in (net.train_step, net.matmul, tf.gradients(net.loss, net.x)[0], net.train_step):
        dropped, _ = ours.run([net.dropped, other], {net.x: images})
        assert_close(dropped, plain.run([net.dropped, other], {net.x: images})[0])
        masks.append((dropped == 0).tobytes())
    assert_close(ours.run(tf.trainable_variables()), plain.run(tf.trainable_variables()))
    ours.close()
    assert len(set(masks)) == 4
    assert [sorted(clone.replaced_names) for clone in get_clones()] == [["Conv2D", "Conv2D_1", "MatMul"]] * 2
    for clone in get_clones():
        assert not any(op.type.startswith("Conv2D") for op in analysis.find_needed_ops(graph, clone.call))


def test_calls_that_need_the_original_layers_get_no_clone(graph, images):
    net = build_cnn(seed=1)
    conv2, saliency = graph.get_tensor_by_name("conv2:0"), tf.gradients(net.loss, net.x)[0]
    adversarial = tf.Variable(np.zeros_like(images)).assign(saliency)
    with create_session() as ours, create_session(tf.Session) as plain:
        for fetches in (
            saliency,
            tf.gradients(net.loss, conv2),
            adversarial,
            [net.train_step, conv2],
            [net.train_step, saliency],
        ):
            assert_close(ours.run(fetches, {net.x: images}), plain.run(fetches, {net.x: images}), 1e-5)
    assert not get_clones()


def test_pooling_does_not_move_before_a_decreasing_activation(graph):
    optimizer.get_optimizer(graph).thresholds = ALWAYS_REPLACE
    x = tf.placeholder(tf.float32, [None, 2, 2, 1])
    pooled = tf.nn.max_pool(
        tf.nn.leaky_relu(tf.nn.conv2d(x, tf.ones([1, 1, 1, 1]), 1, "SAME"), -2), 2, 2, "SAME"
    )
    with create_session() as sess:
        assert sess.run(pooled, {x: np.reshape([-3, 1, 0, 0] * 2, [2, 2, 2, 1])}).ravel().tolist() == [6, 6]
    assert get_clones()[0].replaced_names == ["Conv2D"]


def test_unsupported_convolution_and_finalized_graph_run_the_original_ops(graph, images):
    dilated, usual = build_cnn(dilation=2), build_cnn()
    with create_session() as sess:
        sess.run(dilated.loss, {dilated.x: images})
        graph.finalize()
        assert sess.run([usual.loss, usual.train_step], {usual.x: images})[0] > 0
    assert not get_clones()


def test_imported_and_extended_graph_is_optimized(graph, images):
    with tf.Graph().as_default():
        build_cnn(seed=1)
        meta_graph = tf.train.export_meta_graph()
    tf.train.import_meta_graph(meta_graph)
    with create_session() as ours, create_session(tf.Session) as plain:
        for sess in (ours, plain):
            assert not sess.run("logits:0", {"pool2:0": np.zeros([20, 7, 7, 64])}).any()
        train_step = tf.train.GradientDescentOptimizer(0.1).minimize(graph.get_tensor_by_name("loss:0"))
        for sess in (ours, plain):
            sess.run(train_step, {"x:0": images})
        assert_close(ours.run(tf.trainable_variables()), plain.run(tf.trainable_variables()))
    assert len(get_clones()[-1].replaced_names) == 3


def test_side_effects_and_conditionals_are_kept(images):
    net, counter, flag = build_cnn(seed=1), tf.Variable(0), tf.placeholder(tf.bool, [])
    with tf.control_dependencies([counter.assign_add(1)]):
        loss = tf.cond(flag, lambda: net.loss * 2, lambda: net.loss)
        train_step = tf.train.GradientDescentOptimizer(0.01).minimize(
            loss, var_list=tf.trainable_variables()[:-1]
        )
    with create_session() as ours, create_session(tf.Session) as plain:
        for value in (True, False):
            feed = {net.x: images, flag: value}
            assert_close(ours.run([loss, train_step], feed), plain.run([loss, train_step], feed))
        assert ours.run(counter) == 2
    assert len(get_clones()[0].replaced_names) == 3


def test_graph_growth_is_bounded(graph, images, monkeypatch):
    monkeypatch.setattr(optimizer, "MAX_FIRST_RUN_ATTEMPTS", 1)
    monkeypatch.setattr(optimizer, "MAX_ATTEMPTS", 2)
    net = build_cnn()
    with create_session() as sess:
        for batch_size in range(10, 14):
            sess.run(tf.reduce_mean(net.logits), {net.x: images[:batch_size]})
        assert len(get_clones()) == 1
        for batch_size in [12] * 3 + [13] * 3:
            sess.run(net.logits, {net.x: images[:batch_size]})
        assert len(get_clones()) == 2


def test_exported_graph_has_no_clones(graph, images):
    net = build_cnn()
    with create_session() as sess:
        original = graph.as_graph_def()
        with tf.device("/gpu:0"), tf.name_scope("mine"), graph.gradient_override_map({"Elu": "Identity"}):
            sess.run(net.train_step, {net.x: images})
        assert get_clones() and sess.graph_def == original
    names = [node.name for node in original.node]
    assert [op.name for op in graph.get_operations()] == names
    for options in ({}, {"clear_devices": True}):
        assert [node.name for node in tf.train.export_meta_graph(**options).graph_def.node] == names


def test_single_image_is_convolved_as_a_batch_of_two(graph):
    net = build_cnn(seed=1)
    feed = {net.x: np.random.default_rng(0).random([1, 28, 28, 1])}
    saliency = tf.gradients(net.loss, net.x)[0]
    with create_session() as ours, create_session(tf.Session) as plain:
        assert_close(ours.run(saliency, feed), plain.run(saliency, feed))
    (clone,) = get_clones()
    convolutions = [op for op in analysis.find_needed_ops(graph, clone.call) if op.type == "Conv2D"]
    assert [op.inputs[0].op.type for op in convolutions] == ["ConcatV2"] * 2


@pytest.mark.parametrize(("channels", "gpu_count"), [(3, None), (12, None), (3, 0), (3, 1)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_strided_1x1_kernel_gradient(graph, monkeypatch, channels, gpu_count, is_transposed):
    monkeypatch.setattr(gpu, "is_available", lambda: gpu_count is not None)
    rng = np.random.default_rng(0)
    large, small = rng.random([8, 14, 14, channels], "f"), rng.random([8, 7, 7, 16], "f")
    kernel = tf.Variable(tf.ones([1, 1, channels, 16]))
    x = tf.placeholder(tf.float32, (small if is_transposed else large).shape)
    with tf.device("/cpu:0" if gpu_count else ""):
        if is_transposed:
            loss = tf.reduce_sum(tf.nn.conv2d_transpose(x, kernel, large.shape, 2) * large)
        else:
            loss = tf.reduce_sum(tf.nn.conv2d(x, kernel, 2, "SAME") * small)
        (gradient,), other = tf.gradients(loss, kernel), tf.gradients(2 * loss, kernel)
    feed = {x: small if is_transposed else large}
    with Session(
        config=tf.ConfigProto(device_count={"GPU": gpu_count or 0})
    ) as sess:  # as with --conv direct
        sess.run(kernel.initializer)
        assert_close(sess.run(gradient, feed)[0, 0], np.einsum("nhwi,nhwo->io", large[:, ::2, ::2], small))
        graph.finalize()
        with pytest.raises(UserError, match="TF_ENABLE_ONEDNN_OPTS=0"):
            sess.run(other, feed)


@pytest.mark.parametrize("is_enabled", [True, False])
def test_unordered_update_waits_for_every_read(graph, is_enabled):
    W1, W2 = (tf.Variable(tf.ones([400, 400]), use_resource=False) for _ in range(2))
    x = tf.placeholder(tf.float32, [None, 400])
    gradients = tf.gradients(x @ W1 @ W2, [W1, W2])
    train_step = tf.train.GradientDescentOptimizer(1e-4).apply_gradients(
        zip(gradients, [W1, W2], strict=True)
    )
    call = analysis.Call((), (train_step.name,), (x.name,))
    assert ordering.has_race(graph, call, analysis.find_needed_ops(graph, call))
    with create_session() as sess:
        optimizer.get_optimizer(graph).is_enabled = is_enabled
        sess.run(train_step, {x: np.ones([20, 400])})
        assert_close(sess.run(W1), np.full([400, 400], 1 - 1e-4 * 20 * 400))
    (clone,) = get_clones()
    assert bool(clone.replaced_names) == is_enabled
    assert not ordering.has_race(graph, clone.call, analysis.find_needed_ops(graph, clone.call))


def test_inference_is_cloned_once_that_repays_the_cost(graph, images):
    net = build_cnn()
    with create_session() as sess:
        optimizer.get_optimizer(graph).thresholds = Thresholds(min_inference_macs=1e9)
        clone_counts = [(sess.run(net.logits, {net.x: images}), len(get_clones()))[1] for _ in range(5)]
    assert clone_counts == [0, 0, 0, 0, 1]  # a call has 245 million multiplications
