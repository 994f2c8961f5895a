"""Record a run while it trains: curves, checkpoints, and the check for divergence."""

import math
from pathlib import Path
from typing import NoReturn

import numpy as np

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis
from tf1_mnist.storage import checkpoints, files
from tf1_mnist.storage.events import EventWriter
from tf1_mnist.storage.records import Point
from tf1_mnist.training import provenance, report
from tf1_mnist.training.config import RunConfig
from tf1_mnist.training.evaluation import Evaluation, Evaluator
from tf1_mnist.training.schedule import Stopwatch

SAMPLE_SIZES = 400, 1000  # of the training set, and of the validation set
MAX_SMALL_NETWORK_MACS = 1_000_000  # a larger network gets fewer points, to keep them under 5% of the time


class Recorder:
    def __init__(self, config: RunConfig, run_dir: Path) -> None:
        self.config, self.progress, self._run_dir = config, config.progress, run_dir
        self.checkpoints = checkpoints.Checkpoints(run_dir, self.progress)
        self.stopwatch = Stopwatch(self.progress.train_seconds, config.instrumentation.clock)
        self._resume_step = self.progress.loops[-1].step if self.progress.loops else -1
        for points in (self.progress.curve, self.progress.validation_curve, self.progress.evaluations):
            points[:] = [point for point in points if point["step"] <= self._resume_step]
        self.events = EventWriter(run_dir, tf.get_default_graph(), max(0, self._resume_step))
        self.progress.step = 0  # until a loop restores its checkpoint

    def attach(self, sess: tf.Session, evaluator: Evaluator) -> None:
        self.sess, self.evaluator = sess, evaluator
        self._sample_feeds: list[dict] = []
        if evaluator.has_split_feeds and self.config.instrumentation.has_curves:
            self._sample_feeds = list(map(evaluator.create_feed, evaluator.data, SAMPLE_SIZES))
        ops = analysis.find_ancestors(tensor.op for tensor in evaluator.fetches.values())
        self._is_small = sum(map(analysis.count_macs, ops)) <= MAX_SMALL_NETWORK_MACS
        if evaluator.signature:
            evaluator.signature.add_to_collections()
        saver = self.checkpoints.get_saver(tf.global_variables())
        self._unsaved_graph = saver.export_meta_graph(clear_devices=True)
        if not self.progress.checkpoint:  # a resumed run stays as it is until it has trained
            self.commit("")
        self.stopwatch.start()

    def has_curve_point(self, step: int) -> bool:
        early_interval, late_interval = (50, 250) if self._is_small else (250, 1000)
        return step % (early_interval if step <= 1000 else late_interval) == 0

    def add_curve_points(self) -> None:
        curves = {"training/": self.progress.curve, "validation sample/": self.progress.validation_curve}
        if self.progress.curve and self.progress.curve[-1]["step"] >= self.progress.step:
            return
        self.stopwatch.stop()  # no post does this evaluation, so it is not training time
        for (prefix, curve), feed in zip(curves.items(), self._sample_feeds, strict=False):
            evaluation = self.evaluate(feed)
            # log(softmax) can be NaN on a sample while the weights are still finite.
            values = {"loss": evaluation.loss, "accuracy": evaluation.accuracy}
            metrics = {name: value for name, value in values.items() if report.is_finite(value)}
            curve.append(self._create_point(prefix, metrics))
        self.stopwatch.start()

    def evaluate(self, feed: dict) -> Evaluation:
        evaluation = self.evaluator.evaluate(self.sess, feed)
        name = "loss" if evaluation.output is None else "output"
        if (values := getattr(evaluation, name)) is not None and not np.isfinite(values).all():
            self._raise_divergence(f"the {name} is")
        return evaluation

    def add_note(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            if not math.isfinite(value):
                self._raise_divergence(f"{name} is")
        step, notes = self.progress.step, self.progress.evaluations
        # --resume repeats the code outside the loops.
        if step > self._resume_step or not any(
            n["step"] == step and metrics.keys() < n.keys() for n in notes
        ):
            notes.append(self._create_point("", metrics))

    def write_checkpoint(self) -> str:
        variables = checkpoints.read_variables(self.sess)
        if not all(np.isfinite(values).all() for variable, values in variables.items() if variable.trainable):
            self._raise_divergence("the weights are")
        return self.checkpoints.write(self.sess, variables)

    def commit(self, checkpoint: str) -> None:
        """The graph is written last: until then, the old one gives the order of an old checkpoint."""
        self.progress.read_settings = list(self.config.args.select_read(self.progress.settings))
        self.progress.train_seconds = self.stopwatch.seconds
        self.checkpoints.commit(checkpoint)
        self.events.flush()
        if self._unsaved_graph:
            files.write_atomically(self._run_dir / checkpoints.GRAPH, self._unsaved_graph.SerializeToString())
            provenance.store_script(self.config.script, self._run_dir, self.config.saved)
            self._unsaved_graph = None

    def _create_point(self, tag_prefix: str, metrics: dict) -> Point:
        """Also logs the metrics for TensorBoard."""
        scalars = {tag_prefix + name.replace("_", "/"): value for name, value in metrics.items()}
        self.events.add_scalars(self.progress.step, scalars)
        return {"step": self.progress.step} | {name: float(f"{value:.6g}") for name, value in metrics.items()}

    def _raise_divergence(self, subject: str) -> NoReturn:
        test = self.evaluator.evaluate(self.sess, self.evaluator.test_feed)
        if (error_count := test.count_errors()) is not None:
            print(f"collapsed: test {report.format_accuracy(error_count, self.evaluator.test_count)}")
        hint = "lower the learning rate, or compute log(softmax) from the logits"
        if self.progress.checkpoint:
            hint += f"\nThe last good checkpoint is {self._run_dir / self.progress.checkpoint}"
        raise UserError(f"{subject} not finite at step {self.progress.step}; {hint}")
