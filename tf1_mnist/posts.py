"""All that the package knows about the shipped scripts: their settings, and what their posts report."""

from collections.abc import Collection
from typing import NamedTuple

LENGTH_SETTINGS = ("steps", "epochs")  # --resume may change these
BATCH_SIZE_SETTING = "batch_size"
REWRITE_SETTING = "conv"  # `run.speed_up` reads it, and --resume may change it
ROUNDS_SETTING = "rounds"
# The type of each setting that must be positive.
POSITIVE_SETTINGS = {"steps": int, "epochs": int, "batch_size": int, "learning_rate": float}
SETTING_HELP = {
    "steps": "training steps",
    "epochs": "passes over the training images",
    "batch_size": "images per step",
    "learning_rate": "the optimizer's step size",
    "loss": "log(softmax): from the logits, or naively, which can give NaN",
    "init": "the initial weights; scaled is He initialization",
    "conv": "direct disables run.speed_up",
    "rounds": "replay post 1's three rounds, of --steps each",
}
# In formats 1 to 3, these experiments were variants of another.
FORMER_VARIANTS = {
    ("softmax", "adam"): "softmax_adam",
    ("cnn", "logits"): "cnn_logits",
    ("cnn", "elu"): "cnn_elu",
}


class SeedRange(NamedTuple):
    """The accuracies in docs/results/, on the post's test subset. A test checks that they agree."""

    seed_count: int
    low: float
    high: float


class Reference(NamedTuple):
    post: int | None = None  # None if no post reports an accuracy
    accuracy: float | None = None
    seed_range: SeedRange | None = None
    image_count: int | None = None  # if the post evaluated only the start of the test set
    step: int | None = None  # if the post evaluated before the end of training
    slices: tuple[tuple[int, int, float], ...] = ()  # the post's accuracy on test[start:stop]
    rounds_accuracy: float | None = None  # the mean of `slices`, weighted by their sizes
    neutral_settings: tuple[str, ...] = ("conv", "loss", "rounds")  # any value is comparable with the post


REFERENCES = {
    "softmax": Reference(1, 0.9186, SeedRange(10, 0.9149, 0.9210)),
    # Post 3's "final" accuracy is that of step 9000, printed again.
    "softmax_adam": Reference(3, 0.9275, SeedRange(10, 0.9248, 0.9276), step=9000),
    "mlp": Reference(4, 0.9565, SeedRange(5, 0.9549, 0.9602)),
    "cnn": Reference(
        1,
        0.995,
        SeedRange(3, 0.995, 1.0),
        image_count=200,
        slices=((0, 200, 0.995), (200, 400, 0.975), (400, 1000, 0.983333)),
        rounds_accuracy=0.98398,
    ),
    "cnn_logits": Reference(
        2,
        0.994,
        SeedRange(3, 0.992, 0.996),
        image_count=500,
        slices=((0, 500, 0.994),),
        neutral_settings=("conv",),
    ),
    "cnn_elu": Reference(seed_range=SeedRange(3, 0.9878, 0.9911)),
    "cnn_wide": Reference(
        1,
        1.0,
        SeedRange(3, 0.995, 0.995),
        image_count=200,
        slices=((0, 200, 1.0), (200, 400, 0.975), (400, 600, 0.985), (600, 800, 0.985), (800, 1000, 0.995)),
        rounds_accuracy=0.988,
    ),
    "cnn_tuned": Reference(seed_range=SeedRange(5, 0.9956, 0.9969)),
}


def get_reference(experiment: str, dataset: str = "MNIST", changed: Collection[str] = ()) -> Reference:
    """An empty one unless the data and the `changed` settings are comparable with the post's."""
    reference = REFERENCES.get(experiment)
    if not reference or dataset != "MNIST" or not set(changed).issubset(reference.neutral_settings):
        return Reference()
    if ROUNDS_SETTING in changed and reference.rounds_accuracy:
        image_count = reference.slices[-1][1]
        return Reference(reference.post, reference.rounds_accuracy, None, image_count, None, reference.slices)
    return reference
