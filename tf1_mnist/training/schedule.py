"""When a run saves, and how long it has trained."""

from collections.abc import Callable

Clock = Callable[[], float]
CHECKPOINT_TIME_FRACTION = 0.005
MIN_CHECKPOINT_INTERVAL_SECONDS, MAX_CHECKPOINT_INTERVAL_SECONDS = 1, 60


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
