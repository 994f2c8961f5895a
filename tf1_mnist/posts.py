"""For each shipped experiment and variant: what its post reports, and our range over seeds."""

from typing import NamedTuple


class SeedRange(NamedTuple):
    """Our accuracies in docs/results/, on what the post evaluated. A test keeps the two in step."""

    seed_count: int
    low: float
    high: float


class Reference(NamedTuple):
    description: str = ""  # for --help
    post: int | None = None  # None if no post reports an accuracy
    accuracy: float | None = None
    image_count: int | None = None  # if the post evaluated only the start of the test set
    step: int | None = None  # if the post evaluated before the end of training
    slices: tuple[tuple[int, int, float], ...] = ()  # the post's accuracy on test[start:stop]
    rounds_accuracy: float | None = None  # the mean of `slices`, weighted by their sizes
    seed_range: SeedRange | None = None


REFERENCES = {
    ("softmax", "sgd"): Reference(
        "posts 1 and 5, gradient descent", post=1, accuracy=0.9186, seed_range=SeedRange(10, 0.9149, 0.9210)
    ),
    # Post 3's "final" accuracy is that of step 9000, printed again.
    ("softmax", "adam"): Reference(
        "post 3, Adam", post=3, accuracy=0.9275, step=9000, seed_range=SeedRange(10, 0.9248, 0.9276)
    ),
    ("mlp", "default"): Reference(post=4, accuracy=0.9565, seed_range=SeedRange(5, 0.9549, 0.9602)),
    ("cnn", "relu"): Reference(
        "post 1",
        post=1,
        accuracy=0.995,
        image_count=200,
        slices=((0, 200, 0.995), (200, 400, 0.975), (400, 1000, 0.983333)),
        rounds_accuracy=0.98398,
        seed_range=SeedRange(3, 0.995, 1.0),
    ),
    ("cnn", "logits"): Reference(
        "post 2, with random biases and its own printed lines (not the same as --loss logits)",
        post=2,
        accuracy=0.994,
        image_count=500,
        slices=((0, 500, 0.994),),
        seed_range=SeedRange(3, 0.992, 0.996),
    ),
    ("cnn", "elu"): Reference("post 5, ELU in place of ReLU", seed_range=SeedRange(3, 0.9878, 0.9911)),
    ("cnn_wide", "default"): Reference(
        post=1,
        accuracy=1.0,
        image_count=200,
        slices=((0, 200, 1.0), (200, 400, 0.975), (400, 600, 0.985), (600, 800, 0.985), (800, 1000, 0.995)),
        rounds_accuracy=0.988,
        seed_range=SeedRange(3, 0.995, 0.995),
    ),
    ("cnn_tuned", "default"): Reference(seed_range=SeedRange(5, 0.9953, 0.9968)),
}


def get_reference(experiment: str, variant: str) -> Reference:
    return REFERENCES.get((experiment, variant), Reference())
