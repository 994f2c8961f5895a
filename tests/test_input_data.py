"""The contract of the loader that TensorFlow removed."""

import inspect

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from helpers import IDX_NAMES, run_python

from tf1_mnist import input_data
from tf1_mnist.datasets import discovery

OLD_STYLE_SCRIPT = """
from tf1_mnist import input_data
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()

digits = input_data.read_data_sets("MNIST_data/", one_hot=True)
pixels, truth = tf.placeholder("float", [None, 784]), tf.placeholder("float", [None, 10])
guess = tf.nn.softmax(tf.matmul(pixels, tf.Variable(tf.zeros([784, 10]))) + tf.Variable(tf.zeros([10])))
cost = -tf.reduce_mean(tf.reduce_sum(truth * tf.log(guess), reduction_indices=[1]))
update = tf.train.GradientDescentOptimizer(0.3).minimize(cost)
sess = tf.InteractiveSession()
tf.initialize_all_variables().run()
while digits.train.epochs_completed < 1:
    update.run(dict(zip([pixels, truth], digits.train.next_batch(100))))
print((guess.eval({pixels: digits.test.images}).argmax(1) == digits.test.labels.argmax(1)).mean())
"""


def test_old_script_runs_with_new_imports(tmp_path):
    outcome = run_python("-c", OLD_STYLE_SCRIPT, cwd=tmp_path)
    notice, accuracy = outcome.out.splitlines()
    assert notice.startswith("Copied the bundled MNIST digits into MNIST_data")
    assert 0.89 < float(accuracy) < 0.925


def test_splits_and_default_types(mnist):
    train, validation, test = input_data.read_data_sets(discovery.BUNDLED)
    assert [part.num_examples for part in (train, validation, test)] == [55000, 5000, 10000]
    assert (train.images.dtype, train.labels.dtype) == (np.float32, np.int64)
    expected = mnist.train_images[:5000].reshape(5000, 784).astype(np.float32) * np.float32(1 / 255)
    np.testing.assert_array_equal(validation.images, expected)
    assert list(validation.labels[:5]) == [5, 0, 4, 1, 9] and list(test.labels[:5]) == [7, 2, 1, 0, 4]


@pytest.mark.parametrize("dtype", [tf.uint8, np.uint8])
def test_options(mnist, small_data, dtype):
    data = input_data.read_data_sets(small_data, one_hot=True, dtype=dtype, reshape=False, validation_size=0)
    np.testing.assert_array_equal(data.train.images, mnist.train_images[:1200, :, :, None], strict=True)
    np.testing.assert_array_equal(data.train.labels, np.eye(10)[mnist.train_labels[:1200]])


@pytest.mark.parametrize(
    "option",
    [{"fake_data": True}, {"dtype": tf.int32}, {"validation_size": 1201}],
)
def test_unsupported_options_are_errors(small_data, option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        input_data.read_data_sets(small_data, **{"validation_size": 0} | option)


def test_each_image_is_seen_once_an_epoch(small_data):
    np.random.seed(1)
    train = input_data.read_data_sets(small_data, validation_size=1190, seed=7).train
    in_order, labels_in_order = train.images, train.labels
    row_of = {image.tobytes(): row for row, image in enumerate(in_order)}
    rows, epochs = [], []
    for _ in range(5):
        images, labels = train.next_batch(4)
        rows += [row_of[image.tobytes()] for image in images]
        np.testing.assert_array_equal(labels, labels_in_order[rows[-4:]])
        epochs.append(train.epochs_completed)
    assert sorted(rows[:10]) == sorted(rows[10:]) == list(range(10))
    assert list(range(10)) != rows[:10] != rows[10:]
    assert epochs == [0, 0, 1, 1, 1]
    np.testing.assert_array_equal(train.images, in_order[rows[10:]])  # as in the original
    np.testing.assert_array_equal(train.labels, labels_in_order[rows[10:]])
    assert np.random.random() == np.random.RandomState(1).random()


def test_batches_without_shuffling(small_data):
    train = input_data.read_data_sets(small_data, validation_size=1190).train
    np.testing.assert_array_equal(train.next_batch(13, shuffle=False)[0], train.images[[*range(10), 0, 1, 2]])


def test_batches_are_the_same_before_and_after_images_is_used_and_follow_changes(small_data):
    train = input_data.read_data_sets(small_data, validation_size=1190).train
    first = train.next_batch(10, shuffle=False)[0]
    np.testing.assert_array_equal(first, train.images, strict=True)
    train.images[:] *= 2
    np.testing.assert_array_equal(train.next_batch(10, shuffle=False)[0], 2 * first)


def test_partly_filled_directory_is_not_completed(tmp_path, small_data):
    (tmp_path / IDX_NAMES[0]).write_bytes((small_data / IDX_NAMES[0]).read_bytes())
    with pytest.raises(ValueError, match=f"is missing {IDX_NAMES[1]}"):
        input_data.read_data_sets(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == IDX_NAMES[:1]


def test_second_argument_of_false_still_shuffles(small_data):
    first, second = (input_data.read_data_sets(small_data, validation_size=0, seed=1).train for _ in range(2))
    labels = first.next_batch(100, False)[1]
    np.testing.assert_array_equal(labels, second.next_batch(100)[1])
    assert list(labels) != list(discovery.load_directory(small_data).train_labels[:100])


def test_data_set_from_arrays_and_assigning_to_its_private_names(mnist):
    labels = input_data.dense_to_one_hot(mnist.test_labels[:4], 10)
    assert labels.tolist() == [[float(n == digit) for n in range(10)] for digit in (7, 2, 1, 0)]
    data = input_data.DataSet(mnist.test_images[:4, :, :, None], labels)
    np.testing.assert_allclose(data.images, mnist.test_images[:4].reshape(4, 784) / 255, rtol=1e-6)
    data._images, data._labels, data._num_examples = np.array([[10], [20]]), np.array([1, 2]), 2
    images, labels = data.next_batch(6)
    assert sorted(labels) == [1, 1, 1, 2, 2, 2] and list(images[:, 0]) == list(10 * labels)
    assert data.images.shape == (2, 1)


def test_directory_without_data_gets_the_bundled_files(tmp_path, monkeypatch):
    for name in (".gitkeep", "train.py", "cifar-10-batches-py/batches.meta", "plot.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    assert input_data.read_data_sets("").train.num_examples == 55000


def test_source_url_reads_local_files_only(small_data, tmp_path):
    url = "http://example.com/fashion-mnist/"
    assert input_data.read_data_sets(small_data, validation_size=0, source_url=url).test.num_examples == 1003
    with pytest.raises(ValueError, match="nothing is downloaded"):
        input_data.read_data_sets(tmp_path, source_url=url)
    assert not any(tmp_path.iterdir())


def test_signatures_match_tensorflow_1_15():
    def describe(function):
        parameters = inspect.signature(function).parameters.values()
        return ", ".join(str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)

    options = "fake_data=False, one_hot=False, dtype=<class 'numpy.float32'>, reshape=True"
    assert (
        describe(input_data.read_data_sets)
        == f"train_dir, {options}, validation_size=5000, seed=None, source_url=None"
    )
    assert describe(input_data.DataSet) == f"images, labels, {options}, seed=None"
    assert describe(input_data.DataSet.next_batch) == "self, batch_size, fake_data=False, shuffle=True"
    assert describe(input_data.dense_to_one_hot) == "labels_dense, num_classes"


def test_graph_seed_before_or_numpy_seed_after_repeats_the_batches(small_data):
    def read_labels(graph_seed=None, numpy_seed=None):
        with tf.Graph().as_default():
            tf.set_random_seed(graph_seed)
            train = input_data.read_data_sets(small_data, validation_size=0).train
        if numpy_seed:
            np.random.seed(numpy_seed)
        return list(train.next_batch(20)[1])

    assert read_labels(graph_seed=1) == read_labels(graph_seed=1) != read_labels(graph_seed=2)
    assert read_labels(numpy_seed=1) == read_labels(numpy_seed=1) != read_labels(numpy_seed=2)
    assert read_labels() != read_labels()


def test_reading_the_arrays_does_not_change_later_batches(small_data):
    read, unread = (
        input_data.read_data_sets(small_data, validation_size=1190, seed=0).train for _ in range(2)
    )
    for step in range(9):
        np.testing.assert_equal(read.next_batch(4), unread.next_batch(4))
        assert len(read.labels if step < 5 else read.images) == 10


def test_public_functions_of_the_original(tmp_path, mnist):
    name = "t10k-images-idx3-ubyte.gz"
    with open(input_data.maybe_download(name, tmp_path / "new", input_data.SOURCE_URL + name), "rb") as file:
        np.testing.assert_array_equal(input_data.extract_images(file), mnist.test_images[..., None])
    path = input_data.maybe_download("t10k-labels-idx1-ubyte.gz", tmp_path)
    assert input_data.extract_labels(path, one_hot=True)[:3].argmax(axis=1).tolist() == [7, 2, 1]
    with pytest.raises(ValueError, match="nothing is downloaded"):
        input_data.maybe_download(name, tmp_path, f"http://example.com/fashion-mnist/{name}")
