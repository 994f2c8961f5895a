"""PyTorch, tuned: a fused optimizer, channels-last, denormals flushed, and only training in the loop."""

import itertools
from collections.abc import Callable

import torch
from torch import nn

from benchmarks.trials import TrialTimer
from benchmarks.workloads import Workload
from tf1_mnist.datasets.dataset import Datasets


def _build_network(name: str, width: int) -> nn.Module:
    if name == "mlp":
        return nn.Sequential(
            nn.Linear(784, 256), nn.ReLU(True), nn.Linear(256, 256), nn.ReLU(True), nn.Linear(256, 10)
        )
    if not width:
        return nn.Linear(784, 10)
    activation = nn.ELU(inplace=True) if name == "elu" else nn.ReLU(inplace=True)
    # Pooling before the activation, as ours does.
    return nn.Sequential(
        *(nn.Conv2d(1, width, 5, padding=2), nn.MaxPool2d(2), activation),
        *(nn.Conv2d(width, 2 * width, 5, padding=2), nn.MaxPool2d(2), activation),
        *(nn.Flatten(), nn.Linear(98 * width, 1024), activation, nn.Dropout(0.5), nn.Linear(1024, 10)),
    ).to(memory_format=torch.channels_last)


def build_model(workload: Workload, mnist: Datasets, timer: TrialTimer) -> tuple[Callable, Callable]:
    name = workload.model
    torch.set_flush_denormal(True)
    network = _build_network(name, workload.width)
    optimizer = (torch.optim.SGD if name == "sgd" else torch.optim.Adam)(
        network.parameters(), lr=workload.learning_rate, fused=True
    )
    loss = nn.CrossEntropyLoss(reduction="sum" if workload.summed_loss else "mean")
    mnist.train.labels = mnist.train.labels.argmax(axis=1)

    def compute_logits(images: object) -> torch.Tensor:
        x = torch.from_numpy(images)
        return network(x.view(-1, 28, 28, 1).permute(0, 3, 1, 2) if workload.width else x)

    def train() -> None:
        for _ in itertools.count():
            images, labels = mnist.train.next_batch(workload.batch_size)
            optimizer.zero_grad()
            loss(compute_logits(images), torch.from_numpy(labels)).backward()
            optimizer.step()
            timer.count_steps()

    def evaluate() -> float:
        network.eval()
        with torch.no_grad():
            predictions = compute_logits(mnist.validation.images).argmax(1).numpy()
        return float((predictions == mnist.validation.labels.argmax(1)).mean())

    return train, evaluate
