"""Record a run while it trains: curves, checkpoints, and the check for divergence."""

import math
from pathlib import Path
from typing import NoReturn

import numpy as np

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.storage import signature
from tf1_mnist.storage.checkpoints import Checkpoints
from tf1_mnist.storage.events import EventWriter
from tf1_mnist.storage.records import Point
from tf1_mnist.training import metrics
from tf1_mnist.training.config import RunConfig
from tf1_mnist.training.evaluation import Evaluator
from tf1_mnist.training.schedule import CheckpointSchedule, Stopwatch

ESTIMATED_SAVE_BYTES_PER_SECOND = 200e6  # until the first save has been timed


class Recorder:
    def __init__(self, sess: tf.Session, evaluator: Evaluator, config: RunConfig, run_dir: Path) -> None:
        self.sess, self.evaluator, self.progress = sess, evaluator, config.progress
        self._clock, self._after_step = config.instrumentation.clock, config.instrumentation.after_step
        self.events = EventWriter(run_dir, sess.graph, self.progress.step)
        self.curves = metrics.Curves(self.progress, self.events)
        self.checkpoints = Checkpoints(run_dir, self.progress)
        self.stopwatch = Stopwatch(self.progress.train_seconds, self._clock)
        byte_count = sum(4 * (variable.shape.num_elements() or 0) for variable in tf.global_variables())
        self.schedule = CheckpointSchedule(byte_count / ESTIMATED_SAVE_BYTES_PER_SECOND, self._clock)
        self._config, self._run_dir = config, run_dir
        self._curve_feed = evaluator.get_curve_feed() if config.instrumentation.has_validation_curve else None

    def record_batch(self, loss: float, correct: np.ndarray | None) -> None:
        if not math.isfinite(loss):
            self.raise_divergence(f"the loss is not finite at step {self.progress.step - 1}")
        self.curves.add_batch(loss, correct)

    def end_step(self) -> None:
        self._after_step(self.progress.step)
        if metrics.has_training_point(self.progress.step):
            self.curves.add_training_point()
            if metrics.has_validation_point(self.progress.step):
                self.stopwatch.stop()  # no post does this evaluation, so it is not training time
                self.progress.validation_curve += self.create_validation_points()
                self.stopwatch.start()

    def create_validation_points(self) -> list[Point]:
        if self._curve_feed is None:
            return []
        correct, _ = self.evaluator.evaluate(self.sess, self._curve_feed)
        return [self.curves.create_point("validation sample/", accuracy=float(correct.mean()))]

    def save(self) -> None:
        start_time = self._clock()
        # The loss is computed before the update, so it does not cover the newest weights.
        if not all(np.isfinite(values).all() for values in self.sess.run(tf.trainable_variables())):
            self.raise_divergence(f"the weights are not finite after step {self.progress.step - 1}")
        self.progress.images_seen = self._config.data.train.examples_seen
        self.progress.read_settings = list(self._config.args.select_read(self.progress.settings))
        self.progress.train_seconds = self.stopwatch.seconds
        self.events.flush()
        self.checkpoints.save(self.sess)
        self.schedule.record_save(self._clock() - start_time)

    def restore(self) -> None:
        self.checkpoints.restore(self.sess)
        self._config.data.train.seek(self.progress.images_seen)

    def check_outputs(self) -> None:
        """Not part of `save`: it draws a dropout mask, and the times of saves vary."""
        _, outputs = self.evaluator.evaluate(
            self.sess, self.evaluator.slice_test_feed(0, signature.BATCH_SIZE)
        )
        if not np.isfinite(outputs).all():
            self.raise_divergence(f"the outputs are not finite after step {self.progress.step - 1}")

    def raise_divergence(self, symptom: str) -> NoReturn:
        cause = "the learning rate is probably too high; try a smaller --learning-rate"
        if self.progress.settings.get("loss") == "naive":
            cause = "a probability probably rounded to 0 in log(softmax); leave out --loss naive"
            correct, _ = self.evaluator.evaluate(self.sess, self.evaluator.test_feed)
            print(f"collapsed: test {metrics.format_accuracy(int(np.sum(~correct)), len(correct))}")
        if self.progress.checkpoint:
            cause += f"\nThe last good checkpoint is {self._run_dir / self.progress.checkpoint}"
        raise UserError(f"{symptom}: {cause}")
