"""Options and their resolution, without training."""

import copy
import importlib
import re
from pathlib import Path

import pytest
from helpers import ROOT

from tf1_mnist.errors import UserError
from tf1_mnist.training import options
from tf1_mnist.training.config import Experiment, resolve_config
from tf1_mnist.training.provenance import Script

CNN_SETTINGS = {"steps": 20000, "batch_size": 50, "learning_rate": 1e-4}


def resolve(command, saved=None, extendable=True):
    name, *argv = command.split()
    variants, path = importlib.import_module(f"{name}_mnist").VARIANTS, ROOT / f"{name}_mnist.py"
    script = Script(path.name, path.read_bytes(), variants)
    given = options.parse_options(argv, path.name, [script.source], variants) | {"run_dir": Path("run")}
    return resolve_config(given, Experiment(script, variants, extendable), saved)


def create_saved_progress(command, step):
    progress = resolve(command).progress
    progress.step = step
    return progress


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("softmax", {"steps": 1000, "batch_size": 100, "learning_rate": 0.5}),
        ("softmax --variant adam", {"steps": 10000, "batch_size": 64, "learning_rate": 1e-3}),
        ("mlp", {"epochs": 30, "batch_size": 100, "learning_rate": 1e-3, "init": "normal"}),
        *[
            (command, CNN_SETTINGS)
            for command in ("cnn", "cnn --variant logits", "cnn --variant elu", "cnn_wide")
        ],
    ],
)
def test_defaults_are_the_posts(command, expected):
    config = resolve(command)
    assert vars(copy.deepcopy(config.args)).items() >= (expected | {"seed": 0}).items()
    assert (config.changed_settings, config.progress.edit) == ({}, None)


@pytest.mark.parametrize(
    "command",
    [
        *(f"softmax --steps {value}" for value in ("0", "-1", "1.5")),
        *(f"softmax --learning-rate {value}" for value in ("0", "-1", "nan", "inf", "fast")),
        *("softmax --batch-size 55001", "softmax --seed -1", "softmax --seeds 0", "mlp --epochs 0"),
        *("cnn --variant elu --rounds", "mlp --init accuracy", "mlp --init __main__", "cnn --loss elu"),
    ],
)
def test_invalid_option_is_named(command):
    with pytest.raises(UserError, match=re.findall("--[a-z-]+", command)[-1]):
        resolve(command)


@pytest.mark.parametrize(
    "code", ['init == "xavier"', 'mode in ("xavier", "he")', '{"normal": 1, "scaled": 2, "xavier": 3}']
)
def test_edit_can_add_a_choice(code):
    variants = {"default": {"init": "normal"}}
    assert options.parse_options(["--init", "xavier"], "a.py", [code.encode()], variants) == {
        "init": "xavier"
    }


def test_resume_restores_the_options():
    saved = create_saved_progress(
        "softmax --variant adam --seed 3 --learning-rate 0.01 --name a --steps 50", 20
    )
    config = resolve("softmax --steps 20", saved)
    assert (
        vars(config.args).items()
        >= {"variant": "adam", "seed": 3, "learning_rate": 0.01, "steps": 20}.items()
    )
    assert (config.progress.name, config.changed_settings) == ("a", {"steps": 20, "learning_rate": 0.01})


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        *(
            ("softmax", f"softmax {option}", f"{option} conflicts")
            for option in ("--seed 1", "--variant adam", "--learning-rate 0.1", "--loss naive")
        ),
        ("softmax", "softmax --steps 599", "give 600 or more"),
        ("mlp", "mlp --epochs 1", "give 2 or more"),
        ("cnn --rounds", "cnn --steps 30000", "--steps 30000 conflicts"),
        ("softmax", "mlp", "holds a run of softmax_mnist.py"),
    ],
)
def test_resume_rejects_conflicting_options(first, second, message):
    with pytest.raises(UserError, match=message):
        resolve(second, create_saved_progress(first, 600))


def test_resume_rejects_other_data_and_a_fixed_schedule(small_data):
    with pytest.raises(UserError, match="trained on MNIST"):
        resolve(f"softmax --data-dir {small_data}", create_saved_progress("softmax", 1))
    with pytest.raises(UserError, match="conflicts"):
        resolve("cnn_tuned --steps 2000", create_saved_progress("cnn_tuned", 1), extendable=False)
