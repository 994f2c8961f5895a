"""Save and timing logic, without training."""

import pytest

from tf1_mnist.training.schedule import CheckpointSchedule, Stopwatch


class FakeClock:
    time = 0.0

    def __call__(self):
        return self.time


@pytest.mark.parametrize(("save_seconds", "interval"), [(0, 1), (0.05, 10), (5, 60)])
def test_checkpoint_interval_follows_the_save_time(save_seconds, interval):
    schedule = CheckpointSchedule(save_seconds, clock := FakeClock())
    clock.time = interval - 0.01
    assert not schedule.is_due()
    clock.time = interval + 0.01
    assert schedule.is_due()


def test_stopwatch_counts_only_while_running():
    stopwatch = Stopwatch(10, clock := FakeClock())
    for clock.time, action in (
        (1, stopwatch.start),
        (2, stopwatch.start),
        (3, stopwatch.stop),
        (8, stopwatch.start),
    ):
        action()
    clock.time = 9
    assert stopwatch.seconds == 13
