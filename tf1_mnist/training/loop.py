"""The loops behind `run.steps` and `run.epochs`: counting, saving, stopping and resuming."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, redirect_stdout
from enum import Enum, auto

import numpy as np

from tf1_mnist.storage import saver
from tf1_mnist.terminal import progress_bar
from tf1_mnist.terminal.signals import StopRequest
from tf1_mnist.training.recorder import Recorder
from tf1_mnist.training.schedule import ResumeCursor


class LoopState(Enum):
    IDLE = auto()
    IN_EPOCH = auto()  # in `run.epochs`, but not in `run.steps`
    IN_STEP = auto()
    LEFT_EARLY = auto()  # by `break` or an exception


class TrainingLoop:
    def __init__(self, recorder: Recorder, cursor: ResumeCursor, stop_request: StopRequest) -> None:
        self.recorder, self.cursor = recorder, cursor
        self._progress, self._stop_request = recorder.progress, stop_request
        self._state = LoopState.IDLE
        self._loop_resources = ExitStack()  # the outermost loop's progress bar and signal handlers
        self._advance_bar: Callable[[], object] = lambda: None
        self._replay_resources = ExitStack()
        if cursor.is_replaying:  # the earlier command printed and saved what precedes the checkpoint
            self._replay_resources.enter_context(redirect_stdout(io.StringIO()))
            self._replay_resources.enter_context(saver.suspend_saving())

    def iterate_steps(self, count: int) -> Iterator[int]:
        is_outermost = self._state is not LoopState.IN_EPOCH
        if is_outermost:
            count = self._begin_loop(count)
        state_afterwards = LoopState.LEFT_EARLY if is_outermost else LoopState.IN_EPOCH
        for index in range(self._skip_steps(count), count):
            self._begin_step()
            self._state = LoopState.IN_STEP
            try:
                yield index
            except GeneratorExit:
                self._progress.resumable &= is_outermost  # epochs of unequal length cannot be skipped
                raise
            finally:
                self._state = state_afterwards
            self._advance_bar()
            self.recorder.end_step()
        if is_outermost:
            self._state = LoopState.IDLE
            self.end_loop()

    def iterate_epochs(self, count: int, steps_per_epoch: int) -> Iterator[int]:
        step_count = self._begin_loop(count * steps_per_epoch)
        skipped_count = self.cursor.count_completed_steps(step_count) // steps_per_epoch
        self._skip_steps(skipped_count * steps_per_epoch)
        for index in range(skipped_count, step_count // steps_per_epoch):
            self._state = LoopState.IN_EPOCH
            try:
                yield index
            finally:
                self._state = LoopState.LEFT_EARLY
        self._state = LoopState.IDLE
        self.end_loop()

    def record_training_call(self, loss: float, correct: np.ndarray | None) -> None:
        """Outside `run.steps`, as in a plain `range`, each training call counts as a step."""
        if self._state is LoopState.IN_STEP:
            self.recorder.record_batch(loss, correct)
            return
        self._progress.resumable = False
        self.recorder.stopwatch.start()
        self._progress.step += 1
        self.recorder.record_batch(loss, correct)
        self.recorder.end_step()
        self._save_if_due()

    def end_loop(self) -> None:
        """Check and save what the last loop trained. Inside a loop, this does nothing."""
        if self._state is LoopState.LEFT_EARLY:
            self._progress.break_steps.append(self._progress.step)
            self._state = LoopState.IDLE
        if self._state is LoopState.IDLE:
            with self._loop_resources:
                if self.recorder.stopwatch.is_running:
                    self.recorder.stopwatch.stop()
                    self.recorder.check_outputs()
                    self.recorder.save()
                    if self._stop_request.exit_status:
                        raise KeyboardInterrupt

    def close(self) -> None:
        self._replay_resources.close()
        self._loop_resources.close()
        self.recorder.events.close()

    def _begin_loop(self, count: int) -> int:
        """Returns the number of steps in the loop."""
        self.end_loop()
        count = self.cursor.get_loop_length(count)
        self._loop_resources.enter_context(self._stop_request.handle_signals())
        bar = progress_bar.create(self.cursor.count_completed_steps(count), count)
        self._advance_bar = self._loop_resources.enter_context(bar).update
        return count

    def _begin_step(self) -> None:
        self.recorder.stopwatch.start()
        self._save_if_due()
        self._progress.step += 1

    def _save_if_due(self) -> None:
        if self._stop_request.exit_status or self.recorder.schedule.is_due():
            self.recorder.save()
            if self._stop_request.exit_status:
                raise KeyboardInterrupt

    def _skip_steps(self, count: int) -> int:
        skipped_count = self.cursor.skip_steps(count)
        if skipped_count and not self.cursor.is_replaying:
            self._replay_resources.close()
            self.recorder.restore()  # again, since the script may have run an initializer on the way
        return skipped_count
