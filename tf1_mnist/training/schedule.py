"""The loop's state machines: resume cursor, checkpoint schedule and stopwatch. They need no TensorFlow."""

from collections.abc import Callable, Collection

from tf1_mnist.storage import records

Clock = Callable[[], float]
CHECKPOINT_TIME_FRACTION = 0.005
MIN_CHECKPOINT_INTERVAL_SECONDS, MAX_CHECKPOINT_INTERVAL_SECONDS = 1, 60


class ResumeCursor:
    """With --resume the script runs from the top, and its loops skip the steps before the checkpoint."""

    def __init__(
        self, checkpoint_step: int, break_steps: Collection[int] = (), is_finished: bool = False
    ) -> None:
        self._checkpoint_step, self._break_steps, self._is_finished = (
            checkpoint_step,
            break_steps,
            is_finished,
        )
        self._step = 0

    @classmethod
    def from_records(cls, progress: records.Progress, result: records.Result | None) -> "ResumeCursor":
        is_finished = records.is_finished(progress, result)
        if result and result.steps == progress.step and not is_finished:  # more steps were requested
            progress.break_steps = [step for step in progress.break_steps if step < progress.step]
        return cls(progress.step, tuple(progress.break_steps), is_finished)

    @property
    def is_replaying(self) -> bool:
        return self._step < self._checkpoint_step

    def get_loop_length(self, count: int) -> int:
        """A loop of `count` steps ends where the script left it before. A finished run trains no further."""
        lengths = [step - self._step for step in self._break_steps if step > self._step]
        if self._is_finished:
            lengths.append(self._checkpoint_step - self._step)
        return min([count, *lengths])

    def count_completed_steps(self, count: int) -> int:
        return min(count, self._checkpoint_step - self._step)

    def skip_steps(self, count: int) -> int:
        """Returns how many of the next `count` steps precede the checkpoint."""
        skipped_count = self.count_completed_steps(count)
        self._step += skipped_count
        return skipped_count


class CheckpointSchedule:
    """Saves as often as costs a fixed fraction of the time."""

    def __init__(self, estimated_save_seconds: float, clock: Clock) -> None:
        self._clock, self._deadline = clock, 0.0
        self.record_save(estimated_save_seconds)

    def is_due(self) -> bool:
        return self._clock() > self._deadline

    def record_save(self, duration_seconds: float) -> None:
        interval = max(duration_seconds / CHECKPOINT_TIME_FRACTION, MIN_CHECKPOINT_INTERVAL_SECONDS)
        self._deadline = self._clock() + min(interval, MAX_CHECKPOINT_INTERVAL_SECONDS)


class Stopwatch:
    def __init__(self, initial_seconds: float, clock: Clock) -> None:
        self._clock, self._total_seconds = clock, initial_seconds
        self._start_time, self.is_running = 0.0, False

    @property
    def seconds(self) -> float:
        return self._total_seconds + (self._clock() - self._start_time if self.is_running else 0)

    def start(self) -> None:
        if not self.is_running:
            self._start_time, self.is_running = self._clock(), True

    def stop(self) -> None:
        self._total_seconds, self.is_running = self.seconds, False
