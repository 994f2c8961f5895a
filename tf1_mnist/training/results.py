"""Evaluate a finished run, and store its model, result.json and plots."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from platform import python_version

import numpy as np
from msgspec.structs import replace

from tf1_mnist import posts
from tf1_mnist.import_tf import tf
from tf1_mnist.plotting import figures, plots
from tf1_mnist.storage import records
from tf1_mnist.storage.records import PostComparison, Result, SliceResult
from tf1_mnist.training import report
from tf1_mnist.training.evaluation import Evaluation
from tf1_mnist.training.options import format_option
from tf1_mnist.training.recorder import Recorder


def finish_run(recorder: Recorder, slices: list[SliceResult], run_dir: Path, first_line: str) -> Result:
    config, evaluator, progress = recorder.config, recorder.evaluator, recorder.progress
    with ThreadPoolExecutor() as pool:
        pool.submit(figures.import_matplotlib)  # evaluation releases the GIL
        test, validation = recorder.evaluate(evaluator.test_feed), Evaluation()
        if evaluator.has_split_feeds and test.correct is not None:
            validation = recorder.evaluate(evaluator.create_feed(evaluator.data.validation, sys.maxsize))
    recorder.commit(recorder.write_checkpoint())
    result = Result(
        **{name: getattr(progress, name) for name in records.RunRecord.__struct_fields__},
        steps=progress.step,
        changed_settings=config.args.select_read(config.changed_settings),
        test_accuracy=test.accuracy,
        test_errors=test.count_errors(),
        test_count=evaluator.test_count,
        test_loss=float(f"{test.loss:.6g}") if report.is_finite(test.loss) else None,
        validation_accuracy=validation.accuracy,
        post=None,
        slices=slices,
        device=report.describe_device(),
        tensorflow=tf.__version__,
        numpy=np.__version__,
        python=python_version(),
    )
    result.settings = config.args.select_read(progress.settings)
    result.train_seconds = round(progress.train_seconds, 4)
    if test.output is not None and evaluator.is_in_test_order:
        result.confusion_matrix = _count_confusions(test, evaluator.data.test.labels)
    if test.correct is not None:
        _add_post_comparison(result, test)
    records.write_record(run_dir, result)

    for name in config.changed_settings.keys() - result.settings.keys():
        print(f"warning: the script never read {format_option(name)}, so it had no effect", file=sys.stderr)
    note = "note: the test feed is preprocessed outside the graph, so there are no curves"
    report.print_closing_block(result, first_line, "" if evaluator.has_split_feeds else note)
    if config.instrumentation.has_plots:
        first_layer = recorder.sess.run(tf.trainable_variables()[0])
        plots.draw_run(run_dir, result, evaluator.data.test, test.output, first_layer)
    return result


def _count_confusions(test: Evaluation, one_hot_labels: np.ndarray) -> list[list[int]]:
    assert test.output is not None
    image_count, class_count = test.output.shape
    counts = np.zeros((class_count, class_count), int)
    np.add.at(counts, (one_hot_labels[:image_count].argmax(axis=1), test.output.argmax(axis=1)), 1)
    if (error_count := image_count - counts.trace()) != test.count_errors():
        print(
            f"warning: `correct` gives {test.count_errors()} errors, but the largest output differs from the "
            f"label in {error_count} images; check that `correct` compares the output with the labels",
            file=sys.stderr,
        )
    return counts.tolist()


def _add_post_comparison(result: Result, test: Evaluation) -> None:
    reference = posts.get_reference(result.experiment, result.dataset.name, result.changed_settings)
    reported = {(start, stop): accuracy for start, stop, accuracy in reference.slices}
    result.slices = [replace(part, post=reported.get((part.start, part.stop))) for part in result.slices]
    # The post evaluated its later slices with other models, so here they get no accuracy of the post.
    starts = {part.start for part in result.slices}
    for start, stop, _ in posts.get_reference(result.experiment).slices:
        if start not in starts and stop <= result.test_count:
            result.slices.append(SliceResult(start, stop, test.count_errors(start, stop) or 0))

    subset, accuracy = "all", test.accuracy if result.test_count == result.dataset.test else None
    if count := reference.image_count:
        parts = [part for part in result.slices if part.stop <= count]
        is_covered = sum(part.stop - part.start for part in parts) == count
        subset = f"test[0:{count}]"
        accuracy = (count - sum(part.errors for part in parts)) / count if is_covered else None
    elif reference.step:
        notes = [note for note in result.evaluations if note["step"] == reference.step + 1]
        subset, accuracy = f"all, at step {reference.step}", notes[0].get("test_accuracy") if notes else None
    if reference.post and reference.accuracy and accuracy is not None:
        result.post = PostComparison(reference.post, reference.accuracy, subset, accuracy)
