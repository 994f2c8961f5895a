"""What a run reports: the header, result.json and the closing block."""

import sys
from pathlib import Path
from platform import python_version

import numpy as np
from msgspec.structs import replace

from tf1_mnist import posts
from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis
from tf1_mnist.rewrite.optimizer import get_optimizer
from tf1_mnist.runtime import gpu, machine
from tf1_mnist.runtime.session import Session
from tf1_mnist.storage import records, signature
from tf1_mnist.storage.records import PostComparison, Progress, Result, SliceResult
from tf1_mnist.training import metrics, plots
from tf1_mnist.training.config import RunConfig
from tf1_mnist.training.evaluation import Evaluator, find_placeholders
from tf1_mnist.training.metrics import format_accuracy
from tf1_mnist.training.options import format_option
from tf1_mnist.training.recorder import Recorder


def describe_device() -> str:
    return "GPU" if gpu.is_available() else f"CPU ({machine.describe_cpu()})"


def print_header(progress: Progress, run_dir: Path) -> None:
    print(f"device: {describe_device()}")
    if hint := gpu.get_setup_hint():
        print(f"note: {hint}")
    if progress.edit:
        print(f"script: {progress.script} (edited, {progress.edit}), so no post's figure applies")
    print(f"data set: {progress.dataset}")
    print(f"run folder: {run_dir}")
    if progress.step:
        print(f"resuming at step {progress.step}")


class LayerReport:
    """The header's last line. It is printed again if the script's training call replaces other layers."""

    def __init__(self, sess: tf.Session, evaluator: Evaluator, config: RunConfig) -> None:
        self._optimizer = get_optimizer(sess.graph)
        self._is_shown = "conv" in config.progress.settings
        self._printed_names: list[str] | None = None
        train_ops = tf.get_collection(tf.GraphKeys.TRAIN_OP)[-1:]
        if self._is_shown and train_ops and isinstance(sess, Session):
            # Plan the call that the loop will make. It then finds its clone ready.
            feeds = find_placeholders(*train_ops, evaluator.correct.op)
            names = tuple(feed.name for feed in feeds)
            if fetches := metrics.find_training_fetches(
                analysis.find_ancestors(train_ops), names, evaluator.correct
            ):
                batch_size = config.progress.settings.get("batch_size", 1)
                shapes: list[list[int | None]] = [
                    feed.shape.as_list() if feed.shape.rank else [] for feed in feeds
                ]
                call = analysis.Call(
                    tuple(t.name for t in fetches.losses + fetches.correct), (train_ops[0].name,), names
                )
                sess.plan_call(call, tuple(tuple(size or batch_size for size in shape) for shape in shapes))
        self.print_if_changed()

    def print_if_changed(self) -> None:
        names = self._optimizer.training_replacements
        if self._is_shown and names != self._printed_names:
            self._printed_names = names
            print(f"layers: fast ({', '.join(sorted(names))})" if names else "layers: direct")


def evaluate_slices(recorder: Recorder, bounds: list[tuple[int, int]]) -> list[SliceResult]:
    evaluator, results = recorder.evaluator, []
    for start, stop in bounds:
        if start < evaluator.test_count:  # other data may have fewer test images
            correct, _ = evaluator.evaluate(recorder.sess, evaluator.slice_test_feed(start, stop))
            results.append(SliceResult(start, start + len(correct), int(np.count_nonzero(~correct))))
    return results


def finish_run(recorder: Recorder, config: RunConfig, run_dir: Path) -> Result:
    sess, evaluator, progress = recorder.sess, recorder.evaluator, recorder.progress
    correct, outputs = evaluator.evaluate(sess, evaluator.test_feed)
    validation_accuracy = None
    if evaluator.validation_feed is not None:
        validation_accuracy = float(evaluator.evaluate(sess, evaluator.validation_feed)[0].mean())
    result = Result(
        **{name: getattr(progress, name) for name in records.RunRecord.__struct_fields__},
        steps=progress.step,
        changed_settings=config.args.select_read(config.changed_settings),
        test_accuracy=float(correct.mean()),
        test_errors=int(np.count_nonzero(~correct)),
        test_count=len(correct),
        validation_accuracy=validation_accuracy,
        post=None,
        slices=[result for results in progress.rounds for result in results],
        device=describe_device(),
        tensorflow=tf.__version__,
        numpy=np.__version__,
        python=python_version(),
    )
    result.settings = config.args.select_read(progress.settings)
    result.train_seconds = round(progress.train_seconds, 4)
    result.curve = progress.curve + recorder.curves.create_pending_points()
    if progress.step not in (point["step"] for point in progress.validation_curve):
        result.validation_curve = progress.validation_curve + recorder.create_validation_points()
    _add_post_comparison(result, recorder)
    records.write_record(run_dir, progress)
    records.write_record(run_dir, result)
    recorder.events.flush()

    for name in config.changed_settings.keys() - result.settings.keys():
        print(f"warning: the script never read {format_option(name)}, so it had no effect", file=sys.stderr)
    print_closing_block(result)
    probabilities = None
    if evaluator.output is not None and evaluator.is_in_test_order:
        probabilities = signature.to_probabilities(evaluator.output, outputs)
    if config.instrumentation.has_plots:
        plots.draw_run(
            run_dir, result, evaluator.test_split, probabilities, sess.run(tf.trainable_variables()[0])
        )
    return result


def get_comparable_reference(result: Result) -> posts.Reference:
    """The post's record if this run had its code, data and settings, and otherwise an empty one."""
    neutral_settings = {"conv", "rounds"}
    if result.variant != "logits":  # the naive loss is the posts' own, except in post 2
        neutral_settings.add("loss")
    if result.edit or result.dataset.name != "MNIST" or result.changed_settings.keys() - neutral_settings:
        return posts.Reference()
    reference = posts.get_reference(result.experiment, result.variant)
    if "rounds" in result.changed_settings:
        image_count = reference.slices[-1][1]
        return reference._replace(
            accuracy=reference.rounds_accuracy, image_count=image_count, seed_range=None
        )
    return reference


def _add_post_comparison(result: Result, recorder: Recorder) -> None:
    reference = get_comparable_reference(result)
    reported = {(start, stop): accuracy for start, stop, accuracy in reference.slices}
    result.slices = [replace(part, post=reported.get((part.start, part.stop))) for part in result.slices]
    # The post evaluated its later slices with other models, so here they get no accuracy of the post.
    starts = {part.start for part in result.slices}
    post_slices = posts.get_reference(result.experiment, result.variant).slices
    result.slices += evaluate_slices(
        recorder, [(start, stop) for start, stop, _ in post_slices if start not in starts]
    )
    if reference.post is None or reference.accuracy is None:
        return
    scored_on, ours = "all", result.test_accuracy
    if count := reference.image_count:
        error_count = sum(part.errors for part in result.slices if part.stop <= count)
        scored_on, ours = f"test[0:{count}]", (count - error_count) / count
    elif reference.step:
        scored_on = f"all, at step {reference.step}"
        ours = next(point["test_accuracy"] for point in result.evaluations if point["step"] > reference.step)
    result.post = PostComparison(reference.post, reference.accuracy, scored_on, ours)


def print_closing_block(result: Result) -> None:
    reference = get_comparable_reference(result)
    scope = f" on test[0:{reference.image_count}]" if reference.image_count else ""
    scope += f" at step {reference.step}" if reference.step else ""

    def format_reported(accuracy: float | None) -> str:
        return f"   post {reference.post} reports {accuracy}" if accuracy else ""

    print()
    if result.validation_accuracy is None:
        print("note: the test feed is preprocessed outside the graph, so there is no validation curve")
    if result.settings.get("rounds") and result.slices:
        for part in result.slices:
            ours = format_accuracy(part.errors, part.stop - part.start)
            print(f"test[{part.start}:{part.stop}] {ours}{format_reported(part.post)}")
        image_count = sum(part.stop - part.start for part in result.slices)
        mean = 1 - sum(part.errors for part in result.slices) / image_count
        print(f"weighted mean {mean:.5f}{format_reported(reference.accuracy)}")
    if reference.seed_range:
        seed_count, low, high = reference.seed_range
        accuracy = result.post.ours if result.post else result.test_accuracy
        print(f"our {seed_count} seeds give {low:.4f} to {high:.4f}{scope}; this run gives {accuracy:.4f}")
    line = (
        f"test {format_accuracy(result.test_errors, result.test_count)}{format_reported(reference.accuracy)}"
    )
    print(line + scope + (" only" if reference.image_count else ""))
