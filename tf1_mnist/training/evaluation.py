"""Evaluate the script's `loss` and `correct` under its test feed, and under that feed for other splits."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tf1_mnist.datasets import dataset
from tf1_mnist.datasets.dataset import DataSet
from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis
from tf1_mnist.storage import signature
from tf1_mnist.storage.signature import Feed, InferenceSignature
from tf1_mnist.training.config import RunConfig

# The ways in which a feed can contain a split's images and labels unchanged.
SPLIT_VIEWS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "images": lambda images, labels: images,
    "one-hot labels": lambda images, labels: labels,
    "labels": lambda images, labels: labels.argmax(axis=1),
}


class Evaluation(NamedTuple):
    """A value is None if the script has no tensor for it."""

    loss: float | None = None  # the mean over the batches
    correct: np.ndarray | None = None  # [images]
    output: np.ndarray | None = None  # [images, classes]

    @property
    def accuracy(self) -> float | None:
        return None if self.correct is None else float(self.correct.mean())

    def count_errors(self, start: int = 0, stop: int | None = None) -> int | None:
        return None if self.correct is None else int(np.count_nonzero(self.correct[start:stop] == 0))


class Evaluator:
    def __init__(self, loss: tf.Tensor, correct: tf.Tensor, test_feed: Feed, config: RunConfig) -> None:
        graph = tf.get_default_graph()
        self.test_feed = {graph.as_graph_element(key): np.asarray(value) for key, value in test_feed.items()}
        # Fresh splits, because the script may have modified its own in place.
        self.data = dataset.split_contents(config.contents, config.data.validation.num_examples, 0)
        output = None if correct is None else _find_output(correct, self.data.test.labels.shape[1])
        tensors = {"loss": loss, "correct": correct, "output": output}
        self.fetches = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        self.test_count = signature.count_examples(self.test_feed)
        self._views = {
            tensor: _identify_view(values, self.data.test)
            for tensor, values in self.test_feed.items()
            if values.shape[:1] == (self.test_count,)
        }
        self._check_feed()
        self._constant_feed = {key: value for key, value in self.test_feed.items() if key not in self._views}
        self.is_in_test_order = any(self._views.values())
        self.has_split_feeds = all(self._views.values())  # not if it preprocesses outside the graph
        self.signature: InferenceSignature | None = None
        if output is not None:
            ops = analysis.find_ancestors([output.op])
            inputs = [tensor for tensor in self._views if tensor.op in ops]
            if [self._views[tensor] for tensor in inputs] == ["images"]:
                self.signature = InferenceSignature(inputs[0], output, self._constant_feed)

    def create_feed(self, split: DataSet, max_count: int) -> Feed:
        """The test feed, with evenly spaced examples of `split`."""
        count = min(max_count, split.num_examples)
        arrays = split.take(np.arange(count) * split.num_examples // count)
        return self.test_feed | {
            tensor: SPLIT_VIEWS[view](*arrays).reshape(-1, *self.test_feed[tensor].shape[1:])
            for tensor, view in self._views.items()
            if view
        }

    def evaluate(self, sess: tf.Session, feed: Feed) -> Evaluation:
        batches, sizes = zip(*signature.run_in_batches(sess, list(self.fetches.values()), feed), strict=True)
        values = dict(zip(self.fetches, zip(*batches, strict=True), strict=True))
        losses = list(map(np.mean, values.pop("loss", ())))
        loss = float(np.average(losses, weights=sizes)) if losses else None
        return Evaluation(loss, **{name: np.concatenate(parts) for name, parts in values.items()})

    def _check_feed(self) -> None:
        for tensor, view in self._views.items():
            shape = self.test_feed[tensor].shape
            if view == "one-hot labels" and not tensor.shape[1:].is_compatible_with(shape[1:]):
                raise UserError(
                    f"the data has {shape[-1]} classes; in the script, change the {tensor.shape[-1]} of the "
                    f"labels and of the last layer to {shape[-1]}"
                )
        for name, tensor in self.fetches.items():
            for op in analysis.find_ancestors([tensor.op], [feed.name for feed in self.test_feed]):
                if op.type == "Placeholder":
                    raise UserError(f"`{name}` needs the placeholder {op.name}; add it to test_feed")


def _find_output(correct: tf.Tensor, class_count: int) -> tf.Tensor | None:
    """The last [batch, classes] tensor before `correct` that depends on a variable."""
    if correct.shape.rank not in (1, None):
        raise UserError(
            f"`correct` must have one value for each image, but {correct.name} has shape {correct.shape}"
        )
    ops = analysis.find_ancestors([correct.op])
    learned = analysis.find_descendants(ops, analysis.is_variable)
    outputs = [tensor for op in ops if op in learned for tensor in op.outputs if tensor.dtype.is_floating]
    shape = [None, class_count]
    return next((tensor for tensor in reversed(outputs) if tensor.shape.is_compatible_with(shape)), None)


def _identify_view(values: np.ndarray, test: DataSet) -> str | None:
    for name, get_view in SPLIT_VIEWS.items():
        if np.array_equal(values.ravel(), get_view(test.images, test.labels)[: len(values)].ravel()):
            return name
    return None
