"""Options and their resolution, without training."""

import copy
import importlib
import re
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pytest

from tf1_mnist.errors import UserError
from tf1_mnist.terminal import console
from tf1_mnist.training import launch, options
from tf1_mnist.training.config import resolve_config
from tf1_mnist.training.options import Choice

CNN_SETTINGS = {"steps": 20000, "batch_size": 50, "learning_rate": 1e-4}


def resolve(command, saved=None):
    name, *argv = command.split()
    resolved = []

    def resolve_only(experiment, cli_options, resume):
        resolved.append(resolve_config(cli_options | {"run_dir": Path("run")}, experiment, saved))

    with (
        mock.patch.object(launch, "run_once", resolve_only),
        mock.patch.object(console, "report_errors", nullcontext),
    ):
        importlib.import_module(f"{name}_mnist").main(argv)
    return resolved[0]


def create_saved_progress(command, step):
    progress = resolve(command).progress
    progress.step = step
    return progress


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("softmax", {"steps": 1000, "batch_size": 100, "learning_rate": 0.5}),
        ("softmax_adam", {"steps": 10000, "batch_size": 64, "learning_rate": 1e-3}),
        ("mlp", {"epochs": 30, "batch_size": 100, "learning_rate": 1e-3, "init": "normal"}),
        *[(command, CNN_SETTINGS) for command in ("cnn", "cnn_logits", "cnn_elu", "cnn_wide")],
    ],
)
def test_defaults_are_the_posts(command, expected):
    config = resolve(command)
    assert vars(copy.deepcopy(config.args)).items() >= (expected | {"seed": 0}).items()
    assert config.changed_settings == {}


@pytest.mark.parametrize(
    "command",
    [
        *(f"softmax --steps {value}" for value in ("0", "-1", "1.5")),
        *(f"softmax --learning-rate {value}" for value in ("0", "-1", "nan", "inf", "fast")),
        *("softmax --batch-size 55001", "softmax --seed -1", "softmax --seeds 0", "mlp --epochs 0"),
        *("cnn_elu --rounds", "mlp --init accuracy", "mlp --init __main__", "cnn --loss Softmax"),
    ],
)
def test_invalid_option_is_named(command):
    with pytest.raises(UserError, match=re.findall("--[a-z-]+", command)[-1]):
        resolve(command)


def test_choices_come_only_from_the_settings():
    settings = {"init": Choice("normal", "xavier"), "width": Choice(32, 64)}
    parsed = options.parse_options(["--init", "xavier", "--width", "64"], "a.py", None, settings)
    assert parsed == {"init": "xavier", "width": 64}
    with pytest.raises(UserError, match="invalid choice"):
        options.parse_options(["--init", "scaled"], "a.py", None, settings)
    with pytest.raises(UserError, match="every script has --name"):
        options.parse_options([], "a.py", None, {"name": "mine"})


def test_resume_restores_the_options():
    saved = create_saved_progress("softmax_adam --seed 3 --learning-rate 0.01 --name a --steps 50", 20)
    config = resolve("softmax_adam --steps 20", saved)
    assert vars(config.args).items() >= {"seed": 3, "learning_rate": 0.01, "steps": 20}.items()
    assert (config.progress.name, config.changed_settings) == ("a", {"steps": 20, "learning_rate": 0.01})


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        *(
            ("softmax", f"softmax {option}", f"{option} conflicts")
            for option in ("--seed 1", "--learning-rate 0.1", "--loss naive")
        ),
        ("cnn --rounds", "cnn --no-rounds", "--no-rounds conflicts"),
        ("softmax", "mlp", "contains a run of softmax_mnist.py"),
    ],
)
def test_resume_rejects_conflicting_options(first, second, message):
    with pytest.raises(UserError, match=message):
        resolve(second, create_saved_progress(first, 600))


def test_resume_rejects_other_data_and_a_fixed_schedule(small_data):
    with pytest.raises(UserError, match="trained on MNIST"):
        resolve(f"softmax --data-dir {small_data}", create_saved_progress("softmax", 1))
    with pytest.raises(UserError, match="conflicts"):
        resolve("cnn_tuned --steps 2000", create_saved_progress("cnn_tuned", 1))
