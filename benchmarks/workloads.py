"""The work that every implementation in the benchmark does."""

from typing import NamedTuple


class Workload(NamedTuple):
    model: str
    script: str  # our command for it
    steps_per_trial: int
    batch_size: int
    learning_rate: float
    width: int = 0  # of the first convolution; 0 for the dense models
    summed_loss: bool = False


MLP_STEPS_PER_EPOCH = 550
WORKLOADS = {
    "sgd": Workload("sgd", "softmax_mnist.py", 1000, 100, 0.5),
    "adam": Workload("adam", "softmax_adam_mnist.py", 1000, 64, 1e-3, summed_loss=True),
    "mlp": Workload("mlp", "mlp_mnist.py", MLP_STEPS_PER_EPOCH, 100, 1e-3),
    "relu": Workload("relu", "cnn_mnist.py", 10, 50, 1e-4, width=32),
    "logits": Workload("logits", "cnn_logits_mnist.py", 10, 50, 1e-4, width=32),
    "elu": Workload("elu", "cnn_elu_mnist.py", 10, 50, 1e-4, width=32),
    "wide": Workload("wide", "cnn_wide_mnist.py", 5, 50, 1e-4, width=64, summed_loss=True),
    "relu-1": Workload("relu", "cnn_mnist.py", 25, 1, 1e-4, width=32),
    "relu-1000": Workload("relu", "cnn_mnist.py", 1, 1000, 1e-4, width=32),
}
