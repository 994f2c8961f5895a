"""Other people's kind of script, run unchanged. The scripts here are our own."""

import ast
import math

import pytest
from helpers import run_python

AS_TF1 = "-m", "tf1_mnist.as_tf1"
LAYERS = """
import tensorflow as tf

def network(images):
    hidden = tf.reshape(images, [-1, 28, 28, 1])
    xavier = tf.contrib.layers.xavier_initializer(seed=1)
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE, initializer=xavier):
        for n, shape in enumerate([[4, 4, 1, 16], [4, 4, 16, 32]]):
            maps = tf.nn.conv2d(hidden, tf.get_variable(f"k{n}", shape), [1] * 4, "SAME")
            maps = tf.nn.relu(tf.nn.bias_add(maps, tf.get_variable(f"b{n}", shape[3:])))
            hidden = tf.nn.max_pool(maps, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
        return tf.matmul(tf.contrib.layers.flatten(hidden), tf.get_variable("out", [49 * 32, 10])), maps
"""
TUTORIAL = """
import sys
import numpy as np
import tensorflow as tf
import tensorflow.examples.tutorials.mnist.input_data as loader
from tensorflow.contrib.learn.python.learn.datasets.mnist import read_data_sets
from tensorflow.contrib import layers, rnn
from my_layers import network

tf.app.flags.DEFINE_string("log_dir", "", "")
tf.app.flags.DEFINE_integer("steps", 0, "")
FLAGS, results = tf.app.flags.FLAGS, {}

def train(logits, steps, rate):
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(logits, truth))  # as before 1.0
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        update = tf.train.AdamOptimizer(rate).minimize(loss)
    tf.initialize_all_variables().run()
    for _ in range(steps):
        update.run(dict(zip([pixels, truth], digits.train.next_batch(50))))
    return update, float((logits.eval({pixels: digits.test.images}).argmax(1) == digits.test.labels).mean())

def count_optimized_calls():
    from tf1_mnist.rewrite.optimizer import get_optimizer
    return sum(bool(clone and clone.replaced_names) for clone in get_optimizer(sess.graph).clones.values())

import input_data
assert read_data_sets is loader.read_data_sets and input_data.load_mnist
digits = read_data_sets(FLAGS.log_dir, validation_size=0, seed=0)
sess = tf.InteractiveSession()
pixels, truth = tf.placeholder("float", [None, 784]), tf.placeholder(tf.int64, [None])
(logits, maps), (again, _) = network(pixels), network(pixels)
update, results["cnn"] = train(logits, FLAGS.steps, 0.003)
results["optimized"] = count_optimized_calls()
feed = {pixels: digits.test.images[:50], truth: digits.test.labels[:50]}
results["built twice"] = float(abs(logits.eval(feed) - again.eval(feed)).max())
results["fetched with a step"] = float(abs(maps.eval(feed) - sess.run([update, maps], feed)[1]).max())
results["gradient"] = bool(tf.gradients(logits, maps)[0].eval(feed).any())
results["after a run"] = train(again, FLAGS.steps, 0.003)[1]

if "more" in sys.argv:
    images = tf.reshape(pixels, [-1, 28, 28, 1])
    hidden = tf.layers.batch_normalization(tf.layers.conv2d(images, 8, 3), training=True)
    logits = tf.layers.dense(tf.layers.flatten(tf.layers.max_pooling2d(tf.nn.relu(hidden), 2, 2)), 10)
    results["layers"] = train(logits, 40, 0.01)[1]
    cell = rnn.MultiRNNCell([rnn.BasicLSTMCell(32), tf.nn.rnn_cell.GRUCell(32)])
    outputs, _ = tf.nn.dynamic_rnn(cell, tf.reshape(pixels, [-1, 4, 196]), dtype=tf.float32)
    results["rnn"] = train(tf.layers.dense(outputs[:, -1], 10), 60, 0.01)[1]
    results["l2"] = float(layers.l2_regularizer(0.1)(tf.constant([3.0, 4.0])).eval())
    results["no l2"] = layers.l2_regularizer(0.0)(pixels)
    draws = [layers.xavier_initializer(uniform, seed=0)([5, 5, 40, 60]).eval() for uniform in (True, False)]
    results["xavier"] = [float(abs(values).max()) for values in draws]
    model = tf.keras.Sequential([tf.keras.layers.Conv2D(16, 1, 2, use_bias=False, input_shape=(14, 14, 3))])
    model.compile(tf.keras.optimizers.legacy.SGD(1), lambda _, outputs: tf.reduce_mean(outputs))
    before = model.get_weights()[0]
    model.train_on_batch(np.ones([8, 14, 14, 3]), np.zeros([8, 7, 7, 16]))
    results["keras update error"] = float(abs(before - model.get_weights()[0] - 1 / 16).max())
    import tf1_mnist.runtime.session as ours, tf_keras.src.backend as installed
    results["ours"] = isinstance(sess, ours.Session), hasattr(installed.tf, "placeholder")
    own = tf.ConfigProto(intra_op_parallelism_threads=3)
    results["config"] = [
        (c.intra_op_parallelism_threads, len(c.session_inter_op_thread_pool), c.gpu_options.allow_growth)
        for c in (sess._config, tf.Session(config=own)._config)
    ]
print(results)
sys.exit(7)
"""


def run_tutorial(tmp_path, small_data, *options, more=()):
    (tmp_path / "lesson").mkdir()
    (tmp_path / "lesson/my_layers.py").write_text(LAYERS)
    (tmp_path / "lesson/train.py").write_text(TUTORIAL)
    outcome = run_python(
        *AS_TF1, *options, "lesson/train.py", f"--log_dir={small_data}", "--steps=40", *more, cwd=tmp_path
    )
    assert (outcome.status, outcome.err) == (7, "")
    results = ast.literal_eval(outcome.out)
    assert results["cnn"] > 0.65 and results["after a run"] > 0.65 and results["gradient"]
    assert results["built twice"] < 1e-4 and results["fetched with a step"] < 1e-4
    return results


@pytest.mark.oldest
def test_tutorial_runs_with_the_rewrite(tmp_path, small_data):
    results = run_tutorial(tmp_path, small_data, more=["more"])
    assert results["optimized"] == 1
    assert results["layers"] > 0.7 and results["rnn"] > 0.6
    assert results["keras update error"] < 1e-5  # oneDNN gets this gradient wrong
    assert results["ours"] == (True, False)
    assert results["config"][0][1:] == (True, True) and results["config"][1] == (3, False, True)
    # By contrib's source in 1.15: scale * sum(w**2) / 2; sqrt(3 / n); and two deviations of sqrt(1.3 / n).
    assert results["l2"] == pytest.approx(1.25) and results["no l2"] is None
    n = 25 * (40 + 60) / 2
    assert results["xavier"] == pytest.approx([math.sqrt(3 / n), 2 * math.sqrt(1.3 / n)], rel=1e-3)


def test_conv_direct_turns_the_rewrite_off(tmp_path, small_data):
    results = run_tutorial(tmp_path, small_data, "--conv", "direct")
    assert results["optimized"] == 0


UNAVAILABLE = {
    "from scipy.misc import imrotate": "error: scipy.misc.imrotate is not available; ",
    "import tensorflow.python.estimator": "error: tensorflow.python.estimator is not available; ",
    "from tensorflow import keras\nkeras.Sequential().compile('sgd', 'mse')": "error: Keras 3 cannot train",
    "import tensorflow as tf\ntf.estimator.Estimator": "error: tf.estimator.Estimator is not available; ",
    "import tensorflow.contrib.seq2seq": "error: tf.contrib.seq2seq is not available; ",
    "from tensorflow.contrib.layers import *\nimport tensorflow as tf\n"
    "l2_regularizer(0.1)(flatten(xavier_initializer()([2, 3, 4])))\n"
    "batch_norm(tf.ones([2, 2]), fused=False)": "error: tf.layers.BatchNormalization is not available",
    "import tensorflow as tf\ntf.layers.dense": 'error: tf.layers.dense is not available; pip install "tf',
    "import tensorflow as tf\ntf.contrib.rnn.GRUCell": "error: tf.nn.rnn_cell.GRUCell is not available",
}
EACH_WITHOUT_TF_KERAS = """
import sys
sys.modules["tf_keras"] = None
from tf1_mnist import as_tf1
for name in sys.argv[1:]:
    sys.argv = ["", name]
    try:
        as_tf1.main(sys.argv[1:])
    except SystemExit as stop:
        print(stop.code)
"""


def test_unavailable_names_get_one_line_and_script_errors_a_traceback(tmp_path):
    for number, source in enumerate([*UNAVAILABLE, "import tensorflow as tf\n\n1 / 0"]):
        (tmp_path / f"{number}.py").write_text(source)
    names = [f"{number}.py" for number in range(len(UNAVAILABLE) + 1)]
    outcome = run_python("-c", EACH_WITHOUT_TF_KERAS, *names, cwd=tmp_path)
    assert outcome.out.split() == ["1"] * len(names)
    lines = outcome.err.splitlines()
    assert all(line.startswith(start) for line, start in zip(lines, UNAVAILABLE.values(), strict=False)), (
        lines
    )
    assert lines[len(UNAVAILABLE) : len(UNAVAILABLE) + 2] == [
        "Traceback (most recent call last):",
        f'  File "{tmp_path / names[-1]}", line 3, in <module>',
    ]


OLD_NAMES = """
import time
import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim as slim
from tensorflow.contrib.tensorboard.plugins import projector
from tensorflow.examples.tutorials.mnist import mnist
import modern, old_helper, starred

def main(_):
    with tf.device("/gpu:0"):
        rows = tf.constant([[1.0, 2.0], [4.0, 3.0]])
    sess = tf.Session()
    labels, nn = tf.eye(2), tf.nn
    def assert_equal(*tensors):
        np.testing.assert_allclose(*sess.run(tensors), rtol=1e-6)
    assert_equal(tf.concat(1, [rows, labels]), tf.concat([rows, labels], 1))
    assert_equal(tf.split(1, 2, rows), tf.split(rows, 2, 1))
    expected = nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=rows)
    assert_equal(nn.sigmoid_cross_entropy_with_logits(rows, labels), expected)
    assert_equal(nn.sigmoid_cross_entropy_with_logits(logits=rows, targets=labels), expected)
    assert_equal(modern.compute_loss(labels, rows), expected)
    assert_equal(starred.compute_loss(rows, labels), expected)
    expected = -tf.reduce_sum(labels * nn.log_softmax(rows, 0), 0)
    assert_equal(nn.softmax_cross_entropy_with_logits(rows, labels, 0), expected)
    normalized = slim.batch_norm(rows, is_training=tf.constant(True), updates_collections=None, epsilon=1e-9)
    correct = mnist.evaluation(mnist.inference(tf.zeros([3, 784]), 4, 4) + tf.one_hot(2, 10), [2, 2, 1])
    sess.run(tf.global_variables_initializer())
    np.testing.assert_allclose(sess.run(normalized), [[-1, -1], [1, 1]], rtol=1e-3)
    assert slim.batch_norm(rows, fused=False).shape == rows.shape
    assert tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    summaries = [tf.scalar_summary("a b", 2.0), tf.image_summary("c", tf.zeros([2, 4, 4, 1]), 1)]
    summary = tf.Summary.FromString(sess.run(tf.merge_summary(summaries)))
    print [value.tag for value in summary.value], sess.run(correct), tf.flags.FLAGS.count / 2
    print np.float(1), np.math.floor(time.clock() * 0), old_helper.half, modern.half, projector.__name__
    raise KeyError

tf.flags.DEFINE_integer(flag_name="count", default_value=7, docstring="")
tf.app.run()
"""


@pytest.mark.oldest
def test_python_2_tutorial_with_removed_names(tmp_path):
    sources = {
        "main.py": OLD_NAMES,
        "old_helper.py": "import tensorflow as tf\nhalf = len(xrange(7)) / 2",
        "modern.py": "import tensorflow.compat.v1 as tf\nhalf = 7 / 2\n"
        "def compute_loss(labels, logits): return tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)",
        "starred.py": "from old_helper import *  # not compat.v1\n"
        "def compute_loss(logits, labels): return tf.nn.sigmoid_cross_entropy_with_logits(logits, labels)",
    }
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    outcome = run_python(*AS_TF1, "main.py", cwd=tmp_path)
    lines = ["['a b', 'c/image'] 2 3", "1.0 0.0 3 3.5 tensorboard.plugins.projector"]
    assert outcome.out.splitlines() == lines, outcome.err
    assert outcome.err.splitlines()[:4] == [
        *(f"note: {name}.py is Python 2, so it is converted in memory" for name in ("main", "old_helper")),
        "note: there is no GPU, so the ops that are pinned to one run on the CPU",
        "Traceback (most recent call last):",
    ]
    line_number = OLD_NAMES.splitlines().index("    raise KeyError") + 1
    assert f'main.py", line {line_number}, in main' in outcome.err


# It has the two features of the 2015 loader that matter: a download, and sizes that are arrays.
OWN_LOADER = """
import gzip, numpy
from six.moves import urllib
def _read32(stream):
    return numpy.frombuffer(stream.read(4), ">u4")
def read_labels():
    url = "http://localhost:9/exdb/mnist/t10k-labels-idx1-ubyte.gz"
    path, _ = urllib.request.urlretrieve(url, "labels.gz")
    with gzip.open(path) as stream:
        _read32(stream)
        return list(stream.read(_read32(stream)))
"""
REMOVED_NAMES = """
import numpy as np, scipy.misc, tensorflow as tf
from PIL import Image
from tensorflow.examples.tutorials.mnist import *
from tensorflow.models.rnn import rnn, rnn_cell
import input_data as own_loader
try:
    from tensorflow.models.rnn import rnn
except ImportError:
    print("fallback")
try:
    import tensorflow.contrib.seq2seq
except ImportError:
    print("missing")
from keras.datasets import mnist
print(own_loader.read_labels()[:3], mnist.load_data()[1][1][:3], input_data.extract_labels("labels.gz")[:3])
print(tf.layers.dense(tf.batch_matmul(tf.ones([1, 2, 3]), tf.ones([1, 3, 4])), 5).shape)
weight, step = tf.Variable(3.0), tf.train.get_or_create_global_step()
update = tf.contrib.layers.optimize_loss(weight**2, step, 0.25, "SGD")
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(tf.contrib.framework.nest.flatten([1, [2]]), sess.run(update), sess.run(weight))
scipy.misc.imsave("a.png", np.eye(4) - 1)
print(scipy.misc.imread("a.png")[0], scipy.misc.imresize(np.eye(4), 50, "nearest")[0], Image.ANTIALIAS.name)
print(np.fromstring(np.lib.pad(np.asfarray([1]), 1).tostring()), np.fromstring("1 2", sep=" "), np.NaN)
tf.flags.DEFINE_integer("width", np.int64(64), "")
print(tf.flags.FLAGS.width, tf.summary.scalar("a", 1.0).name)
"""


@pytest.mark.oldest
def test_own_loader_downloads_removed_names_and_sibling_files(tmp_path):
    sources = {"main.py": REMOVED_NAMES, "input_data.py": OWN_LOADER}
    for name, source in (sources | dict.fromkeys(["tensorboard.py", "tf_keras.py"], "1 / 0")).items():
        (tmp_path / name).write_text(source)
    # NumPy 1 still has `tostring`, with a warning.
    outcome = run_python("-W", "ignore:tostring", *AS_TF1, "main.py", cwd=tmp_path)
    assert outcome.err == "" and outcome.out.splitlines() == [
        *("fallback", "missing", "[7, 2, 1] [7 2 1] [7 2 1]", "(1, 2, 5)", "[1, 2] 9.0 1.5"),
        *("[255   0   0   0] [255   0] LANCZOS", "[0. 1. 0.] [1. 2.] nan", "64 a:0"),
    ]
