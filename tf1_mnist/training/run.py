"""What a script's `run` can do."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from tf1_mnist import posts
from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite.optimizer import get_optimizer
from tf1_mnist.runtime import session
from tf1_mnist.storage import records, signature
from tf1_mnist.storage.signature import Feed
from tf1_mnist.terminal.signals import StopRequest
from tf1_mnist.training import preflight, report, results
from tf1_mnist.training.config import RunConfig
from tf1_mnist.training.evaluation import Evaluator
from tf1_mnist.training.loop import TrainingLoops
from tf1_mnist.training.recorder import Recorder

MAX_UNBATCHED_BYTES = 200_000_000


class Run:
    def __init__(self, config: RunConfig, run_dir: Path, resources: ExitStack) -> None:
        self.args, self.data, self.folder = config.args, config.data, run_dir
        self.stop_request = StopRequest()
        self.result = records.read_record(run_dir, records.Result)
        if config.saved and not records.is_finished(config.saved, self.result):
            self.result = None
        self._config, self._resources = config, resources
        self._started: tuple[Recorder, TrainingLoops] | None = None
        self._slices: list[records.SliceResult] = []
        self._optimizer = get_optimizer(tf.get_default_graph())
        self._optimizer.is_enabled = self._has_speed_up = False
        self._optimizer.optimizes_small_calls = True

    def speed_up(self) -> None:
        """Make later sessions run an optimized clone of each call, unless --conv is direct."""
        is_enabled = getattr(self.args, posts.REWRITE_SETTING, "fast") == "fast"
        self._optimizer.is_enabled = self._optimizer.optimizes_small_calls = is_enabled
        self._has_speed_up = True

    def session(self) -> tf.Session:
        """A `tf.Session` with GPU memory growth and our thread settings. It is closed with the run."""
        return self._resources.enter_context(closing(session.Session()))

    def interactive_session(self) -> tf.InteractiveSession:
        """The same as a `tf.InteractiveSession`, for `.eval()` and `.run()`."""
        return self._resources.enter_context(closing(session.InteractiveSession()))

    def start(
        self, sess: tf.Session, *, loss: tf.Tensor = None, correct: tf.Tensor = None, test_feed: Feed
    ) -> None:
        """Begin to record the run. The test accuracy is the mean of `correct` under `test_feed`."""
        evaluator = Evaluator(loss, correct, test_feed, self._config)
        preflight.check_gradients(sess)
        batch_size = self._config.progress.settings.get(posts.BATCH_SIZE_SETTING, 1)
        preflight.check_batch_memory(list(evaluator.fetches.values()), batch_size)
        if not self._started:
            recorder = Recorder(self._config, self.folder)
            self._resources.callback(recorder.events.close)
            loops = TrainingLoops(recorder, self.stop_request, was_finished=bool(self.result))
            self._resources.callback(loops.close)
            self._started = recorder, loops
        self._recorder.attach(sess, evaluator)

    def steps(self, count: int) -> Iterator[int]:
        """`range(count)`, with curves and checkpoints. With --resume, it continues at its checkpoint."""
        return self._get_started()[1].iterate(count)

    def epochs(self, count: int, steps_each: int) -> Iterator[int]:
        """`range(count)`, for a loop that has `run.steps(steps_each)` inside it."""
        return self._get_started()[1].iterate(count, steps_each)

    def note(self, **metrics: float) -> None:
        """Store metrics that the script has computed, such as `validation_accuracy`."""
        self._recorder.add_note(metrics)

    def slice_test_feed(self, start: int, stop: int) -> Feed:
        """The test feed for the images [start:stop]. Their errors are stored in result.json."""
        feed = signature.slice_feed(self._recorder.evaluator.test_feed, slice(start, stop))
        if count := signature.count_examples(feed):  # other data may have fewer test images
            if (error_count := self._recorder.evaluate(feed).count_errors()) is not None:
                self._slices.append(records.SliceResult(start, start + count, error_count))
        return feed

    def eval(self, mean: tf.Tensor, feed_dict: Feed) -> float:
        """`mean.eval(feed_dict)` for a mean over images, in batches where it would need much memory."""
        sess, count = self._recorder.sess, signature.count_examples(feed_dict)
        if count * signature.count_bytes_per_example(mean) <= MAX_UNBATCHED_BYTES:
            return float(sess.run(mean, feed_dict)) if count else math.nan
        values, sizes = zip(*signature.run_in_batches(sess, mean, feed_dict), strict=True)
        return float(np.average(values, weights=sizes))

    @property
    def train_seconds(self) -> float:
        return self._recorder.stopwatch.seconds if self._started else self._config.progress.train_seconds

    def finish(self, sess: tf.Session) -> None:
        """Evaluate the weights in `sess`, store them with result.json, and draw the plots."""
        recorder, loops = self._get_started()
        recorder.sess = sess
        loops.end_loop()
        loops.check_all_resumed()
        recorder.stopwatch.stop()
        if self.result and self._config.saved and not loops.has_changes:
            report.print_closing_block(self.result, "note: no step was trained, so the result is unchanged")
            return
        names = ", ".join(sorted(self._optimizer.training_replacements))
        layers = f"layers: fast ({names})" if names else "layers: direct"
        self.result = results.finish_run(recorder, self._slices, self.folder, layers * self._has_speed_up)

    @property
    def _recorder(self) -> Recorder:
        return self._get_started()[0]

    def _get_started(self) -> tuple[Recorder, TrainingLoops]:
        if not self._started:
            raise UserError(
                "run.start was not called; before the training loop, add "
                "run.start(sess, loss=cross_entropy, correct=correct_prediction, test_feed=test_feed)"
            )
        return self._started
