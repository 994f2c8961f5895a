"""Evaluate the script's own `correct_prediction` under the script's own test feed."""

from collections.abc import Callable

import numpy as np

from tf1_mnist.datasets import dataset
from tf1_mnist.datasets.dataset import DataSet
from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis
from tf1_mnist.storage import signature
from tf1_mnist.storage.signature import Feed, InferenceSignature
from tf1_mnist.training.config import RunConfig

# Evaluating all validation images at each point costs a larger network over 5% of the command.
MAX_FULL_VALIDATION_MACS = 1_000_000
VALIDATION_SAMPLE_SIZE = 1000
# The ways in which a feed can hold a split unchanged.
SPLIT_VIEWS: dict[str, Callable[[DataSet], np.ndarray]] = {
    "images": lambda split: split.images,
    "one-hot labels": lambda split: split.labels,
    "labels": lambda split: split.labels.argmax(axis=1),
}


class Evaluator:
    def __init__(self, correct: tf.Tensor, test_feed: Feed, config: RunConfig) -> None:
        self.correct = correct
        self.output = _find_output(correct)
        self.test_feed = {correct.graph.as_graph_element(key): value for key, value in test_feed.items()}
        self.test_count = signature.count_examples(self.test_feed)
        # A fresh split, because the script may have modified its own in place.
        _, validation, self.test_split = dataset.split_contents(
            config.contents, config.data.validation.num_examples, 0
        )
        views = {
            tensor: _identify_view(np.asarray(value), self.test_split)
            for tensor, value in self.test_feed.items()
            if signature.is_per_example(value, self.test_count)
        }
        constant_feed = {tensor: value for tensor, value in self.test_feed.items() if tensor not in views}

        self.validation_feed: Feed | None = None  # unknown if the script preprocesses outside the graph
        if all(views.values()):
            self.validation_feed = constant_feed | {
                tensor: SPLIT_VIEWS[view](validation).reshape(-1, *np.shape(self.test_feed[tensor])[1:])
                for tensor, view in views.items()
                if view
            }
        self.is_in_test_order = any(views.values())
        self.signature: InferenceSignature | None = None
        if self.output is not None:
            inputs = [tensor for tensor in find_placeholders(self.output.op) if tensor in views]
            if [views[tensor] for tensor in inputs] == ["images"]:
                self.signature = InferenceSignature(inputs[0], self.output, constant_feed)

    def evaluate(self, sess: tf.Session, feed: Feed) -> tuple[np.ndarray, np.ndarray]:
        """Whether each prediction is correct, and the outputs."""
        fetches = [self.correct] if self.output is None else [self.correct, self.output]
        batches = signature.run_in_batches(sess, fetches, feed, signature.count_examples(feed))
        values = [np.concatenate(parts) for parts in zip(*(results for results, _ in batches), strict=True)]
        return values[0].astype(bool), values[-1]

    def slice_test_feed(self, start: int, stop: int) -> Feed:
        return signature.slice_feed(self.test_feed, self.test_count, slice(start, stop))

    def get_curve_feed(self) -> Feed | None:
        """All validation images for a small network, and otherwise an evenly spaced sample."""
        if self.validation_feed is None:
            return None
        count = signature.count_examples(self.validation_feed)
        is_small = (
            sum(map(analysis.count_macs, analysis.find_ancestors([self.correct.op])))
            <= MAX_FULL_VALIDATION_MACS
        )
        stride = 1 if is_small else max(1, count // VALIDATION_SAMPLE_SIZE)
        return signature.slice_feed(self.validation_feed, count, slice(None, None, stride))


def find_placeholders(*ops: tf.Operation) -> list[tf.Tensor]:
    """Those that `ops` need, in the order in which they were built."""
    ancestors = set(analysis.find_ancestors(ops))
    return [
        op.outputs[0] for op in ops[0].graph.get_operations() if op.type == "Placeholder" and op in ancestors
    ]


def build_test_feed(
    x: tf.Tensor, logits: tf.Tensor, keep_prob: tf.Tensor | None, watched: tf.Tensor | None, test: DataSet
) -> tuple[tf.Tensor, Feed]:
    """For `run.start(sess, x, logits, keep_prob)`. It prefers the tensor that `run.watch` was given."""
    feed = {x: test.images} | ({} if keep_prob is None else {keep_prob: 1.0})
    if watched is not None:
        others = [tensor for tensor in find_placeholders(watched.op) if tensor not in feed]
        if len(others) == 1 and others[0].shape.is_compatible_with(test.labels.shape):
            return watched, feed | {others[0]: test.labels}
    with tf.name_scope("evaluation"):
        labels = tf.placeholder(tf.float32, [None, 10])
        return tf.equal(tf.argmax(logits, 1), tf.argmax(labels, 1)), feed | {labels: test.labels}


def _find_output(correct: tf.Tensor) -> tf.Tensor | None:
    """The last [batch, 10] tensor before `correct` that depends on a variable."""
    if correct.shape.rank not in (1, None):
        raise UserError(
            f"`correct` must have one value for each image, but {correct.name} has shape {correct.shape}"
        )
    ops = analysis.find_ancestors([correct.op])
    learned = analysis.find_descendants(ops, analysis.is_variable)
    outputs = [tensor for op in ops if op in learned for tensor in op.outputs if tensor.dtype.is_floating]
    return next((tensor for tensor in reversed(outputs) if tensor.shape.is_compatible_with([None, 10])), None)


def _identify_view(values: np.ndarray, test: DataSet) -> str | None:
    for name, get_view in SPLIT_VIEWS.items():
        if np.array_equal(values.ravel(), get_view(test)[: len(values)].ravel()):
            return name
    return None
