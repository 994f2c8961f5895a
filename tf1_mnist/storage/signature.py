"""The tensors with which a stored graph classifies images, and running a graph in batches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis

BATCH_SIZE = 200  # what post 1's 1 GB GPU could still evaluate with the wide network
Feed = dict[tf.Tensor, Any]


class InferenceSignature(NamedTuple):
    x: tf.Tensor
    output: tf.Tensor  # [batch, classes]: probabilities or logits
    constant_feed: Feed

    def add_to_collections(self) -> None:
        """Collections are saved with the graph."""
        for name in ("x", "output", "constant_feeds", "constant_values"):
            self.x.graph.clear_collection(name)
        tf.add_to_collection("x", self.x)
        tf.add_to_collection("output", self.output)
        with tf.name_scope("signature"):
            for tensor, value in self.constant_feed.items():
                tf.add_to_collection("constant_feeds", tensor)
                tf.add_to_collection(
                    "constant_values", tf.constant(np.asarray(value, tensor.dtype.as_numpy_dtype))
                )

    @classmethod
    def from_collections(cls) -> "InferenceSignature | None":
        """Formats 1 and 2 have the collections `logits` and `keep_prob`."""
        if not tf.get_collection("x"):
            return None
        values = map(tf.get_static_value, tf.get_collection("constant_values"))
        feed = dict(zip(tf.get_collection("constant_feeds"), values, strict=True))
        feed |= dict.fromkeys(tf.get_collection("keep_prob"), 1.0)
        return cls(
            tf.get_collection("x")[0], (tf.get_collection("output") or tf.get_collection("logits"))[0], feed
        )

    def reshape_images(self, images: np.ndarray) -> np.ndarray:
        return images.reshape(-1, *(self.x.shape[1:] if self.x.shape[1:].is_fully_defined() else [784]))

    def predict_probabilities(self, sess: tf.Session, images: np.ndarray) -> np.ndarray:
        """[images, classes]"""
        batches = run_in_batches(
            sess, self.output, self.constant_feed | {self.x: self.reshape_images(images)}
        )
        return to_probabilities(np.concatenate([values for values, _ in batches]))


def to_probabilities(outputs: np.ndarray) -> np.ndarray:
    """A row with a value outside 0 to 1 has logits. Any other is kept, such as a clipped softmax."""
    exponentials = np.exp(outputs - outputs.max(axis=1, keepdims=True))
    has_logits = ((outputs < 0) | (outputs > 1.001)).any(axis=1, keepdims=True)
    return np.where(has_logits, exponentials / exponentials.sum(axis=1, keepdims=True), outputs)


def count_bytes_per_example(fetches: Any) -> int:
    """The size of one example's row in every tensor that `fetches` need."""
    ops = analysis.find_ancestors(fetch.op for fetch in tf.nest.flatten(fetches))
    shapes = [tensor.shape for op in ops for tensor in op.outputs if tensor.shape.rank]
    return sum(4 * (shape[1:].num_elements() or 0) for shape in shapes if shape.as_list()[0] is None)


def slice_feed(feed: Feed, rows: slice) -> Feed:
    """Only the arrays that have a row for each example are sliced."""
    count = count_examples(feed)
    return {key: value[rows] if np.shape(value)[:1] == (count,) else value for key, value in feed.items()}


def count_examples(feed: Feed) -> int:
    """The length of the largest array."""
    return len(max(filter(np.ndim, feed.values()), key=np.size))


def run_in_batches(sess: tf.Session, fetches: Any, feed: Feed) -> Iterator[tuple[Any, int]]:
    """Yields each batch's results and size."""
    example_count = count_examples(feed)
    for start in range(0, example_count, BATCH_SIZE):
        batch = slice_feed(feed, slice(start, start + BATCH_SIZE))
        yield sess.run(fetches, batch), min(BATCH_SIZE, example_count - start)
