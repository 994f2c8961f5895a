"""The docs say what the code does."""

import re
from statistics import fmean

import numpy as np
import pytest
from helpers import ROOT, read_json, run_python

from benchmarks import results
from tf1_mnist import posts
from tf1_mnist.datasets import discovery
from tf1_mnist.storage import migration
from tf1_mnist.training import options

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def read_page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def read_python_blocks(name):
    return "\n".join(re.findall(r"```python\n(.*?)```", read_page(name), re.DOTALL))


def read_stored_results(name):
    return [
        read_json(results.STORED_RESULTS / f"{name}-{seed}/result.json")
        for seed in range(results.EXPERIMENTS[name][1])
    ]


def test_primer_prints_what_it_says(tmp_path):
    code = read_python_blocks("primer.md")
    outcome = run_python("-c", code, cwd=tmp_path)
    assert outcome.status == 0, outcome.err
    assert outcome.out.splitlines() == re.findall("# -> (.*)", code)
    assert len(list(tmp_path.glob("runs/primer/events.*"))) == 1


def test_results_table_matches_the_stored_results():
    assert results.format_results_table() in read_page("results.md")
    expected = {f"{name}-{seed}" for name, (_, count) in results.EXPERIMENTS.items() for seed in range(count)}
    assert {path.parent.name for path in results.STORED_RESULTS.glob("*/result.json")} == expected


def test_readme_and_exercises_repeat_the_stored_accuracies():
    means = {
        command: f"{fmean(run['test_accuracy'] for run in read_stored_results(name)):.4f}"
        for name, (command, _) in results.EXPERIMENTS.items()
    }
    listed = re.findall(
        r"^\| `(\w+\.py.*?)`.* \| (0\.\d{4}) \| [^|]+\|$", read_page("../README.md"), re.MULTILINE
    )
    assert len(listed) == 8 and dict(listed).items() <= means.items()
    row = rf"\| 2 \| {means['mlp_mnist.py']} \| baseline \| {means['mlp_mnist.py --init scaled']} \|"
    assert re.search(row, read_page("exercises.md"))


def test_seed_ranges_match_the_stored_results():
    ranges = {}
    for runs in map(read_stored_results, results.EXPERIMENTS):
        if not runs[0]["changed_settings"]:
            accuracies = [run["post"]["ours"] if run["post"] else run["test_accuracy"] for run in runs]
            ranges[migration.migrate_record(runs[0])["experiment"]] = (
                len(runs),
                min(accuracies),
                max(accuracies),
            )
    assert {key: reference.seed_range for key, reference in posts.REFERENCES.items()} == ranges


def test_every_option_and_key_is_documented(train, call, tiny_data):
    for page, modules in (
        ("scripts.md", [path.stem for path in ROOT.glob("*_mnist.py")]),
        ("compare.md", ["tf1_mnist.compare"]),
    ):
        flags = set(
            re.findall(
                r"^  (--[a-z-]+)", "".join(call(module, "--help").out for module in modules), re.MULTILINE
            )
        )
        assert (
            len(flags) >= 6
            and [
                flag
                for flag in flags
                if not re.search(rf"^\| [^|]*`{flag}[ `]", read_page(page), re.MULTILINE)
            ]
            == []
        )
    assert all(f"`{options.format_option(name)}" in read_page("scripts.md") for name in posts.SETTING_HELP)
    keys = train("softmax --steps 1 --data-dir", tiny_data).result
    assert [key for key in keys if f"`{key}`" not in read_page("runs.md")] == []


def test_npz_recipe(mnist, tmp_path, monkeypatch):
    arrays = [values[:9] for values in mnist[:4]]
    monkeypatch.chdir(tmp_path)
    names = "train_images", "train_labels", "test_images", "test_labels"
    exec(read_python_blocks("data.md"), dict(zip(names, arrays, strict=True)))
    np.testing.assert_equal(discovery.load_directory(tmp_path / "my_data.npz")[:4], arrays)


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter")
def test_exported_models_load_as_the_docs_show(train, call, tiny_data, tmp_path):
    assert (
        call("tf1_mnist.export", train("softmax --data-dir", tiny_data).run_dir, tmp_path / "exported").status
        == 0
    )
    outcome = run_python("-c", read_python_blocks("export.md"), cwd=tmp_path)
    assert outcome.out.splitlines()[-2:] == ["[7 2 1]"] * 2, outcome.err


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_resolve(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
