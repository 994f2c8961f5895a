"""The session behaves as `tf.Session` does."""

from unittest import mock

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context

from tf1_mnist.rewrite.cloning import Clone
from tf1_mnist.rewrite.optimizer import CallPlan, get_optimizer
from tf1_mnist.rewrite.passes import Thresholds
from tf1_mnist.runtime import gpu, machine, session, threads
from tf1_mnist.runtime.threads import ThreadPolicy

pytestmark = [pytest.mark.oldest, pytest.mark.usefixtures("graph")]


def test_results_equal_those_of_tf_session():
    with session.Session() as ours, tf.Session() as plain:
        x = tf.placeholder(tf.float32, [None, 2])
        total, doubled, no_op = tf.reduce_sum(x), 2 * x, tf.no_op()
        for fetches in (
            *([total, no_op, doubled], [doubled, total], total, no_op, [], [x, total, total]),
            *({"a": total}, [total.name, [doubled]], (total, doubled), tf.as_string(total), tf.as_string(x)),
        ):
            for value in ([[1, 2]], np.ones((3, 2)), np.zeros((3, 2)), np.arange(8).reshape(2, 4)[:, ::2]):
                assert repr(ours.run(fetches, {x: value})) == repr(plain.run(fetches, {x: value}))
        assert ours.make_callable(total, [x])([[1, 2]]) == 3


def test_repeated_call_keeps_every_check(graph):
    with tf.Graph().as_default():
        foreign = tf.constant(1.0)
    x, small = tf.placeholder(tf.float32, [None, 2]), tf.placeholder_with_default(np.int8(1), [])
    total, valid, sess = tf.reduce_sum(x), np.ones((3, 2)), session.Session()
    feeds = [{x: valid}, {x: valid, small: np.array(1)}]
    assert [sess.run(total, feed) for feed in feeds] == [6, 6]
    with mock.patch.object(tf.Session, "run", side_effect=AssertionError("validated again")):
        assert [sess.run(total, feed) for feed in feeds] == [6, 6]

    def assert_raises(error_type, message, fetches, feed_dict):
        with pytest.raises(error_type, match=message):
            sess.run(fetches, feed_dict)

    assert_raises(ValueError, "Cannot feed value of shape", total, {x: np.ones((3, 3))})
    assert_raises(ValueError, "Cannot feed value of shape", total, {x: 1.0})
    assert_raises(TypeError, "cannot be a tf.Tensor", total, {x: total})
    assert_raises((TypeError, OverflowError), "1000", total, {x: valid, small: 1000})
    assert_raises(ValueError, "not an element of this graph", foreign, {x: valid})
    graph.prevent_feeding(small)
    assert_raises(ValueError, "may not be fed", total, feeds[1])
    graph.prevent_fetching(total.op)
    assert_raises(ValueError, "not fetchable", total, {x: valid})
    sess.close()
    assert_raises(RuntimeError, "closed Session", total, {x: valid})


@pytest.mark.parametrize("use_resource", [False, True])
def test_fetched_array_does_not_share_a_variables_memory(use_resource):
    variable, step = tf.Variable(tf.zeros([64]), use_resource=use_resource), tf.placeholder(tf.float32, [64])
    update = tf.reshape(variable.assign_add(step), [8, 8])
    with session.Session() as sess:
        sess.run(variable.initializer)
        snapshots = [sess.run(update, {step: np.ones(64)}) for _ in range(3)]
        snapshots[2] *= 255
        assert [snapshot[0, 0] for snapshot in snapshots] == [1, 2, 765] and sess.run(variable)[0] == 3


def test_errors_name_the_original_op(graph):
    get_optimizer(graph).is_enabled, get_optimizer(graph).thresholds = True, Thresholds(min_inference_macs=0)
    x, weights = tf.placeholder(tf.float32, [None, 400]), tf.Variable(tf.ones([400, 400]))
    checked = tf.check_numerics(tf.matmul(x, weights), "mine")
    with session.Session() as sess:
        sess.run(weights.initializer)
        for feed, op in (({x: np.full([100, 400], np.nan)}, checked.op), ({}, x.op)):
            with pytest.raises(tf.errors.InvalidArgumentError, match="defined at") as raised:
                sess.run(checked, feed)
            assert raised.value.op is op
    assert any(get_optimizer(graph).clones.values())


def test_interactive_session_places_only_the_ops_that_run():
    with tf.device("/gpu:0"):
        pinned = tf.constant(1.0) + 1
    sess = session.InteractiveSession()
    assert (tf.constant(2.0) * 3).eval() == 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="GPU"):
        pinned.eval()
    sess.close()


def test_gpu_runs_the_original_ops_with_memory_growth(graph, monkeypatch):
    monkeypatch.setattr(gpu, "is_available", lambda: True)
    get_optimizer(graph).is_enabled = True
    x = tf.placeholder(tf.float32, [None, 400])
    with session.Session(config=tf.ConfigProto()) as sess:
        assert sess.run(tf.matmul(x, tf.ones([400, 400])), {x: np.ones([100, 400])})[0, 0] == 400
        assert sess._config.gpu_options.allow_growth and not sess._config.intra_op_parallelism_threads
    assert not get_optimizer(graph).clones


@pytest.mark.parametrize(
    ("policy", "core_count", "intra_op_count"),
    [(ThreadPolicy.INTER_OP, 2, 1), (ThreadPolicy.INTER_OP, 8, 4), (ThreadPolicy.INTRA_OP, 8, 8)],
)
def test_pool_sizes_follow_the_core_count(monkeypatch, policy, core_count, intra_op_count):
    monkeypatch.setattr(machine, "get_core_count", lambda: core_count)
    threads.configure_pools(config := tf.ConfigProto(), policy)
    assert config.session_inter_op_thread_pool[0].num_threads == core_count
    assert config.intra_op_parallelism_threads == intra_op_count


def test_each_call_gets_its_own_thread_policy():
    plans = [CallPlan(None, 10), CallPlan(Clone(None, [], ["conv"], {}), 10**9), CallPlan(None, 10**9)]
    options = [threads.get_run_options(plan, ThreadPolicy.INTER_OP) for plan in plans]
    assert [(item.inter_op_thread_pool, item.experimental.use_run_handler_pool) for item in options] == [
        (-1, False),
        (0, False),
        (-1, True),
    ]


def test_user_thread_settings_win(monkeypatch):
    own = tf.ConfigProto(intra_op_parallelism_threads=3)
    assert session.Session(config=own)._config.intra_op_parallelism_threads == 3
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "3")
    assert session.Session()._config.intra_op_parallelism_threads == 0


@pytest.mark.parametrize("session_type", [session.Session, session.InteractiveSession])
def test_default_config_has_the_settings_of_tf_config(monkeypatch, session_type):
    # The setters of tf.config raise once the context is initialized.
    monkeypatch.setattr(context.context(), "_intra_op_parallelism_threads", 3)
    monkeypatch.setattr(context.context(), "_soft_device_placement", True)
    sess = session_type()
    sess.close()
    assert (sess._config.intra_op_parallelism_threads, sess._config.allow_soft_placement) == (3, True)
