"""What a script's `run` can do."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

import numpy as np

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite.optimizer import get_optimizer
from tf1_mnist.runtime import session
from tf1_mnist.storage import records, signature
from tf1_mnist.storage.signature import Feed
from tf1_mnist.terminal.signals import StopRequest
from tf1_mnist.training import evaluation, metrics, preflight, provenance, report
from tf1_mnist.training.config import RunConfig
from tf1_mnist.training.loop import TrainingLoop
from tf1_mnist.training.recorder import Recorder
from tf1_mnist.training.schedule import ResumeCursor


class Run:
    def __init__(self, config: RunConfig, run_dir: Path, resources: ExitStack) -> None:
        self.args, self.data, self.folder = config.args, config.data, run_dir
        self.stop_request = StopRequest()
        self.result: records.Result | None = None
        self._config, self._resources = config, resources
        self._watched: list[tuple[tf.Operation, tf.Tensor]] = []  # training ops, each with its `correct`
        self._hashed_op_count = self._slice_call_count = 0
        self._loop: TrainingLoop | None = None
        get_optimizer(tf.get_default_graph()).is_enabled = False

    def speed_up(self, *outputs: tf.Tensor) -> None:
        """Make later sessions run an optimized clone of each call. `outputs` is ignored."""
        get_optimizer(tf.get_default_graph()).is_enabled = getattr(self.args, "conv", "fast") == "fast"

    def session(self) -> tf.Session:
        """A `tf.Session` with GPU memory growth and our thread settings. It is closed with the run."""
        return self._resources.enter_context(closing(session.Session()))

    def interactive_session(self) -> tf.InteractiveSession:
        """The same as a `tf.InteractiveSession`, for `.eval()` and `.run()`."""
        return self._resources.enter_context(closing(session.InteractiveSession()))

    def watch(self, train_step: tf.Operation, losses: tf.Tensor, correct: tf.Tensor) -> tf.Operation:
        """Name the training op and `correct` for `run.start(sess, x, logits)`. Returns `train_step`."""
        self._watched.append((train_step, correct))
        return train_step

    def start(
        self,
        sess: tf.Session,
        x: tf.Tensor = None,
        logits: tf.Tensor = None,
        keep_prob: tf.Tensor = None,
        *,
        correct: tf.Tensor = None,
        test_feed: Feed | None = None,
    ) -> None:
        """Begin to record the run. The test accuracy is the mean of `correct` under `test_feed`."""
        if correct is None or test_feed is None:
            if x is None or logits is None:
                raise TypeError("run.start needs `correct` and `test_feed`, or `x` and `logits`")
            watched = self._watched[-1][1] if self._watched else None
            correct, test_feed = evaluation.build_test_feed(x, logits, keep_prob, watched, self.data.test)
        evaluator = evaluation.Evaluator(correct, test_feed, self._config)
        self._check_training_graphs()
        preflight.check_gradients(sess)
        preflight.check_batch_memory(correct, self._config.progress.settings.get("batch_size", 1))
        recorder = Recorder(sess, evaluator, self._config, self.folder)
        cursor = ResumeCursor.from_records(
            recorder.progress, records.read_record(self.folder, records.Result)
        )
        if recorder.progress.checkpoint:
            recorder.restore()  # before anything is written, in case it is damaged
        recorder.checkpoints.save_graph(evaluator.signature)
        provenance.store_script(self._config.script, self.folder, self._config.saved)
        recorder.events.flush()
        layer_report = report.LayerReport(sess, evaluator, self._config)
        self._loop = loop = self._resources.enter_context(
            closing(TrainingLoop(recorder, cursor, self.stop_request))
        )

        def on_training(loss: float, is_correct: np.ndarray | None) -> None:
            layer_report.print_if_changed()
            loop.record_training_call(loss, is_correct)

        metrics.CallObserver(sess, correct, on_training, lambda: cursor.is_replaying)

    def steps(self, count: int) -> Iterator[int]:
        """`range(count)`, which saves periodically and at Ctrl-C, and skips the steps before a resume."""
        return self._get_loop().iterate_steps(count)

    def epochs(self, count: int, steps_each: int) -> Iterator[int]:
        """`range(count)`, for a loop that has `run.steps(steps_each)` inside it."""
        return self._get_loop().iterate_epochs(count, steps_each)

    def note(self, **metrics: float) -> None:
        """Store metrics that the script has computed, such as `validation_accuracy`."""
        loop = self._get_loop()
        if not loop.cursor.is_replaying:
            progress = loop.recorder.progress
            if not all(map(math.isfinite, metrics.values())):
                loop.recorder.raise_divergence(
                    f"the validation loss is not finite after step {progress.step - 1}"
                )
            point = loop.recorder.curves.create_point("", **metrics)
            if point not in progress.evaluations[-1:]:  # --resume repeats the lines right after a loop
                progress.evaluations.append(point)

    def slice_test_feed(self, start: int, stop: int) -> Feed:
        """The test feed for the images [start:stop]. Their errors are stored in result.json."""
        self._record_slices(start, stop)
        return self._get_loop().recorder.evaluator.slice_test_feed(start, stop)

    def test_slices(self, *bounds: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The test images and labels between each two bounds. Their errors are stored in result.json."""
        for result in self._record_slices(*bounds):
            yield (
                self.data.test.images[result.start : result.stop],
                self.data.test.labels[result.start : result.stop],
            )

    def eval(self, mean: tf.Tensor, feed_dict: Feed) -> float:
        """`mean.eval(feed_dict)` for a mean over images, in batches where it would need much memory."""
        sess = self._get_loop().recorder.sess
        batches = list(signature.run_in_batches(sess, mean, feed_dict, signature.count_examples(feed_dict)))
        return (
            float(np.average([value for value, _ in batches], weights=[size for _, size in batches]))
            if batches
            else math.nan
        )

    @property
    def train_seconds(self) -> float:
        return self._loop.recorder.stopwatch.seconds if self._loop else self._config.progress.train_seconds

    def finish(self, sess: tf.Session) -> None:
        """Evaluate the test feed, write result.json, print the closing block and draw the plots."""
        loop = self._get_loop()
        if loop.cursor.is_replaying:
            step = loop.recorder.progress.step
            raise UserError(
                f"checkpoint step {step} exceeds the script's steps; increase --steps or --epochs"
            )
        loop.recorder.sess = sess
        loop.end_loop()
        self.result = report.finish_run(loop.recorder, self._config, self.folder)

    def _get_loop(self) -> TrainingLoop:
        if self._loop is None:
            raise UserError(
                "run.start was not called; before the training loop, add "
                "run.start(sess, correct=correct_prediction, test_feed=test_feed)"
            )
        self._check_training_graphs()
        return self._loop

    def _check_training_graphs(self) -> None:
        """Hash the training ops that are new. A script may build one for each of its loops."""
        train_ops = [op for op, _ in self._watched] or tf.get_collection(tf.GraphKeys.TRAIN_OP)
        if self._loop is None or len(train_ops) > self._hashed_op_count:
            self._hashed_op_count = len(train_ops)
            hashes = list(map(provenance.hash_training_graph, train_ops))
            if self._config.saved:
                provenance.check_resume_compatible(
                    self._config.saved, self._config.script, self.folder, hashes
                )
            self._config.progress.graphs[: len(hashes)] = hashes

    def _record_slices(self, *bounds: int) -> list[records.SliceResult]:
        loop = self._get_loop()
        loop.end_loop()
        self._slice_call_count += 1
        if loop.cursor.is_replaying:
            return []
        results = report.evaluate_slices(loop.recorder, list(pairwise(bounds)))
        loop.recorder.progress.rounds[self._slice_call_count - 1 :] = [results]
        return results
