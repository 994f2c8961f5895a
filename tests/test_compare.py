import csv
import json

import pytest
from helpers import ROOT, interrupt_at, run_python
from PIL import Image


@pytest.fixture(scope="module")
def result(train):
    return train("softmax").result


def write_result(directory, result, **changes):
    directory.mkdir(parents=True)
    (directory / "result.json").write_text(json.dumps(result | changes))


def parse_rows(outcome):
    headings, _, *body = (line.strip("| ").split(" | ") for line in outcome.out.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in body]


def test_seeds_are_grouped_and_duplicates_skipped(call, result, tmp_path):
    for name, seed, errors in (("a", 0, 800), ("b", 1, 900), ("c", 1, 900)):
        write_result(
            tmp_path / name,
            result,
            seed=seed,
            test_errors=errors,
            test_accuracy=1 - errors / 1e4,
            train_seconds=seed,
            post=result["post"] | {"ours": 0.5 + seed / 10},
        )
    outcome = call("tf1_mnist.compare", tmp_path, "--markdown")
    assert outcome.err.startswith(f"skipped: {tmp_path / 'c'} repeats {tmp_path / 'b'}")
    (row,) = parse_rows(outcome)
    assert row["subset accuracy"] == "0.5500"
    assert list(row.values())[:11] == [
        *("softmax", "MNIST", "1000", "2", "0.9150", "0.0071", "0.9100 to 0.9200", "850", "0.5"),
        *("0.9186 (post 1)", "all"),
    ]


def test_different_settings_get_separate_rows(call, train, result, small_data, tmp_path):
    write_result(tmp_path / "plain", result)
    train("softmax --learning-rate 0.1", run_dir=tmp_path / "slower")
    train("softmax --steps 9", run_dir=tmp_path / "shorter")
    train("softmax --data-dir", small_data, run_dir=tmp_path / "deeper/other")
    table = parse_rows(call("tf1_mnist.compare", "--markdown", tmp_path))
    assert [
        (row["options"], row["data set"][:5], row["steps"], row["reported accuracy"]) for row in table
    ] == [
        ("--learning-rate 0.1", "MNIST", "1000", "-"),
        ("-", "MNIST", "9", "-"),
        ("-", "MNIST", "1000", "0.9186 (post 1)"),
        ("-", "other", "1000", "-"),
    ]


def test_unfinished_and_unreadable_runs_are_named_and_skipped(call, result, tmp_path):
    write_result(tmp_path / "good", result)
    write_result(tmp_path / "mistyped", result, test_accuracy="high")
    write_result(tmp_path / "cut", result)
    (tmp_path / "cut/result.json").write_text('{"format": 1, "exp')
    (tmp_path / "running/checkpoints").mkdir(parents=True)
    outcome = call("tf1_mnist.compare", tmp_path, "--markdown")
    assert outcome.status == 0 and len(parse_rows(outcome)) == 1
    skipped = zip(("cut", "mistyped", "running"), outcome.err.splitlines(), strict=True)
    assert all(line.startswith(f"skipped: {tmp_path / name}") for name, line in skipped)


def test_no_runs_is_an_error(call, tmp_path):
    call("tf1_mnist.compare", tmp_path).assert_error("no finished run")


def test_default_directory_and_plot_need_no_tensorflow(result, tmp_path):
    write_result(tmp_path / "runs/one", result)
    outcome = run_python("-X", "importtime", "-m", "tf1_mnist.compare", "--plot", "curves.png", cwd=tmp_path)
    assert outcome.out.splitlines()[1].split()[:5] == [
        *["softmax", "MNIST", "1000", "1"],
        f"{result['test_accuracy']:.4f}",
    ]
    assert "matplotlib" in outcome.err and "tensorflow" not in outcome.err
    assert Image.open(tmp_path / "curves.png").width == 800


def test_identical_labels_are_disambiguated(call, result, tmp_path):
    write_result(tmp_path / "a", result)
    write_result(
        tmp_path / "b", result, settings=result["settings"] | {"batch_size": 7}
    )  # another release's default
    table = parse_rows(call("tf1_mnist.compare", tmp_path, "--markdown"))
    assert [row["experiment"] for row in table] == [f"softmax [{tmp_path / name}]" for name in "ba"]


def test_compare_handles_symlink_cycles(call, result, tmp_path):
    write_result(tmp_path / "one", result)
    for name in "xy":
        (tmp_path / name).symlink_to(".")
    outcome = call("tf1_mnist.compare", tmp_path, "--markdown")
    assert (len(parse_rows(outcome)), outcome.err) == (1, "")


def test_unfinished_extension_is_named_and_can_be_ended_early(call, train, small_data):
    run_dir = train("softmax --steps 20 --data-dir", small_data).run_dir
    train("softmax --resume --steps 1000000", run_dir=run_dir, after_step=interrupt_at(30))
    assert "unfinished extension; its row is for step 20" in call("tf1_mnist.compare", run_dir).err
    warning = call("tf1_mnist.predict", run_dir, ROOT / "docs/seven.jpg").err
    assert "unfinished extension; using its step 30" in warning
    train("softmax --resume --steps 29", run_dir=run_dir).assert_error("give 30 or more")
    assert train("softmax --resume --steps 30", run_dir=run_dir).result["steps"] == 30
    assert call("tf1_mnist.compare", run_dir).err == ""


def write_seeds(directory, result, accuracies, learning_rate=0.5, **changes):
    changed = {} if learning_rate == 0.5 else {"learning_rate": learning_rate}
    for seed, accuracy in enumerate(accuracies):
        settings = {"settings": result["settings"] | changed, "changed_settings": changed, "post": None}
        write_result(directory / str(seed), result, seed=seed, test_accuracy=accuracy, **settings, **changes)


def test_baseline_gives_welch_intervals_and_verdicts(call, result, tmp_path):
    write_seeds(tmp_path / "base", result, [0.90, 0.91, 0.92])
    for rate, accuracies in {
        0.1: [0.80, 0.82, 0.84],
        0.2: [0.90, 0.93],
        0.3: [0.99],
        1: [0.95, 0.96, 0.97],
    }.items():
        write_seeds(tmp_path / "runs" / str(rate), result, accuracies, rate)
    for baseline in ("base", "base/1"):
        rows = parse_rows(
            call("tf1_mnist.compare", tmp_path, "--markdown", "--baseline", tmp_path / baseline)
        )
        assert [row["verdict"] for row in rows] == [
            "worse",
            "not distinguishable",
            "more seeds needed",
            "baseline",
            "better",
        ]
    # Standard error 0.01291 and 2.94 degrees of freedom, where t is 3.219.
    assert (rows[0]["difference"], rows[0]["95% interval"]) == ("-0.0900", "-0.1316 to -0.0484")
    assert list(rows[0]) == [
        "experiment",
        "options",
        "verdict",
        "difference",
        "95% interval",
        "seeds",
        "accuracy",
    ]
    call("tf1_mnist.compare", tmp_path, "--baseline", tmp_path / "runs").assert_error("has 4 rows")


def test_per_run_lists_repeats_and_sorts_names_by_value(call, result, tmp_path):
    for student, name in (("a", "width 128"), ("b", "width 32"), ("c", "width 32")):
        write_result(tmp_path / student, result, name=name)
    outcome = call("tf1_mnist.compare", tmp_path, "--per-run", "--markdown")
    assert [row["directory"] for row in parse_rows(outcome)] == [str(tmp_path / name) for name in "bca"]
    assert outcome.err == ""


def test_csv_has_setting_columns_and_keeps_names_as_text(call, result, tmp_path):
    write_seeds(tmp_path / "a", result, [0.9, 0.92], 0.1, name="=1+1")
    write_seeds(tmp_path / "b", result, [0.8], name="宽, 网络")
    assert call("tf1_mnist.compare", tmp_path, "--csv", tmp_path / "out.csv").status == 0
    text = (tmp_path / "out.csv").read_text("utf-8")
    assert text.startswith("\ufeff")
    rows = [
        (row["name"], row["learning_rate"], row["seeds"], row["accuracy"])
        for row in csv.DictReader(text.splitlines())
    ]
    assert rows == [("'=1+1", "0.1", "2", "0.91"), ("宽, 网络", "0.5", "1", "0.8")]


def test_plot_by_draws_means_with_error_bars(call, result, tmp_path, figures):
    for rate, accuracies in {0.5: [0.9, 0.92], 0.05: [0.8, 0.84]}.items():
        write_seeds(tmp_path / str(rate), result, accuracies, rate)
    assert (
        call("tf1_mnist.compare", tmp_path, "--plot", tmp_path / "a.png", "--plot-by", "learning-rate").err
        == ""
    )
    ((line, _, (bars,)),) = figures["a.png"].axes[0].containers
    assert line.get_xydata().ravel() == pytest.approx([0.05, 0.82, 0.5, 0.91])
    assert bars.get_segments()[0][:, 1] == pytest.approx([0.82 - 0.0283, 0.82 + 0.0283], abs=1e-4)
    call("tf1_mnist.compare", tmp_path, "--plot", "a.png", "--plot-by", "width").assert_error("learning_rate")


def test_tied_seeds_give_no_verdict_and_no_warning(call, result, tmp_path, recwarn):
    write_seeds(tmp_path / "base", result, [0.992, 0.992])
    write_seeds(tmp_path / "tied", result, [0.9921, 0.9921], 0.1)
    write_seeds(tmp_path / "spread", result, [0.9921, 0.9922], 0.2)
    rows = parse_rows(call("tf1_mnist.compare", tmp_path, "--markdown", "--baseline", tmp_path / "base"))
    assert [row["verdict"] for row in rows] == ["more seeds needed", "not distinguishable", "baseline"]
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]
