"""Resume, save and timing logic, without training."""

import pytest

from tf1_mnist.training.schedule import CheckpointSchedule, ResumeCursor, Stopwatch


class FakeClock:
    time = 0.0

    def __call__(self):
        return self.time


def test_cursor_skips_steps_across_loops():
    cursor = ResumeCursor(checkpoint_step=7)
    assert (cursor.skip_steps(4), cursor.is_replaying) == (4, True)
    assert (cursor.skip_steps(4), cursor.is_replaying) == (3, False)
    assert (cursor.skip_steps(4), cursor.get_loop_length(4)) == (0, 4)


def test_cursor_ends_a_loop_at_its_break():
    cursor = ResumeCursor(checkpoint_step=9, break_steps=[7])
    assert cursor.skip_steps(cursor.get_loop_length(100)) == 7
    assert (cursor.get_loop_length(100), cursor.skip_steps(100)) == (100, 2)


def test_finished_run_gets_no_more_steps():
    cursor = ResumeCursor(checkpoint_step=7, is_finished=True)
    assert cursor.skip_steps(cursor.get_loop_length(100)) == 7
    assert cursor.get_loop_length(100) == 0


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
