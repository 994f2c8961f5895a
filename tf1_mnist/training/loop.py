"""The loops behind `run.steps` and `run.epochs`. Each outermost loop keeps its own last checkpoint."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.storage.records import LoopState
from tf1_mnist.terminal.progress_bar import create_progress_bar
from tf1_mnist.terminal.signals import StopRequest
from tf1_mnist.training.recorder import Recorder
from tf1_mnist.training.schedule import CheckpointSchedule

# A loop past either limit keeps no checkpoint, so --resume trains it again.
MAX_SAVED_LOOPS, MAX_SAVED_BYTES = 100, 1_000_000_000
ESTIMATED_SAVE_BYTES_PER_SECOND = 200e6  # until the first save has been timed


class TrainingLoops:
    def __init__(self, recorder: Recorder, stop_request: StopRequest, was_finished: bool) -> None:
        self._recorder, self._progress, self._stop_request = recorder, recorder.progress, stop_request
        self._instrumentation = recorder.config.instrumentation
        byte_count = sum(4 * (variable.shape.num_elements() or 0) for variable in tf.global_variables())
        self._max_saved_loops = min(MAX_SAVED_LOOPS, 1 + MAX_SAVED_BYTES // max(1, byte_count))
        save_seconds = byte_count / ESTIMATED_SAVE_BYTES_PER_SECOND
        self._schedule = CheckpointSchedule(save_seconds, self._instrumentation.clock)
        self._was_finished = was_finished
        self.has_changes = False  # until then, nothing is written
        self._saved_count = 0  # of the loops that have begun, and keep a checkpoint
        self._state: LoopState | None = None  # of the outermost loop, until its end is committed
        self._is_running = self._is_saved = False
        self._skip_count: int | None = None  # the inner steps before a checkpoint in the middle of an epoch
        self._resources = ExitStack()  # the outermost loop's progress bar and signal handlers
        self._advance_bar: Callable[[], object] = lambda: None

    def iterate(self, count: int, steps_each: int | None = None) -> Iterator[int]:
        """Without `steps_each`, each iteration is a step."""
        if self._is_running:
            yield from self._iterate_inner_steps(count) if steps_each is None else range(count)
            return
        state = self._begin_loop(count, steps_each or 1)
        if state.is_finished:
            return
        self._state, self._is_running, self._skip_count = state, True, state.inner_steps or None
        self._resources.enter_context(self._stop_request.handle_signals())
        bar = create_progress_bar(
            state.iteration * (steps_each or 1) + state.inner_steps, count * (steps_each or 1)
        )
        self._advance_bar = self._resources.enter_context(bar).update
        self._recorder.stopwatch.start()
        try:
            for index in range(state.iteration, count):
                self._save_if_due(state)
                yield from self._run_step(index) if steps_each is None else [index]
                state.iteration, state.inner_steps, self._skip_count = index + 1, 0, None
                self.has_changes = True
            self.has_changes |= not self._was_finished
        except GeneratorExit:
            # A `break`, or an exception. Only after a `break` does the script go on, and commit this state.
            if self._state is state:
                state.iteration, state.inner_steps = state.iteration + 1, 0
                with suppress(Exception):  # `end_loop` tries again, where an error can propagate
                    self._write_final_state(state)
            raise
        finally:
            self._is_running = False
        self.end_loop()

    def end_loop(self) -> None:
        """Commit the last loop's final state."""
        if state := self._state:
            with self._resources:
                if not state.is_finished:
                    self._write_final_state(state)
                self._state, self._is_running = None, False
                self._commit(state)

    def check_all_resumed(self) -> None:
        if self._progress.loops[self._saved_count :]:
            step = self._progress.loops[-1].step
            raise UserError(
                f"this run is at step {step}, after the script's last loop ends; train for longer"
            )

    def close(self) -> None:
        self._state = None
        self._resources.close()

    def _begin_loop(self, count: int, steps_each: int) -> LoopState:
        """Restores the loop's checkpoint, if it has one."""
        self.end_loop()
        step, later_states = self._progress.step, self._progress.loops[self._saved_count :]
        state = LoopState(first_step=step, length=count)
        if not later_states:
            self._is_saved = self._saved_count < self._max_saved_loops
        else:  # in formats 1 to 3, the loops before the checkpoint's have none, and train again
            saved = later_states[0]
            ends_earlier = saved.length is None and step + count * steps_each < saved.step
            if is_saved := saved.first_step <= step and not ends_earlier:
                state = self._resume_loop(copy.copy(saved), count, steps_each, len(later_states) == 1)
            self._is_saved = is_saved
        self._saved_count += self._is_saved
        return state

    def _resume_loop(self, state: LoopState, count: int, steps_each: int, is_last: bool) -> LoopState:
        if state.length is None:
            state.first_step = self._progress.step
            state.iteration, state.inner_steps = divmod(state.step - state.first_step, steps_each)
        elif count != state.length:
            if not is_last:
                raise UserError(
                    f"a finished loop of this run had length {state.length}, not {count}; keep it"
                )
            if count < (minimum := state.iteration + bool(state.inner_steps)):
                raise UserError(
                    f"this run is already at step {state.step}; give {minimum} or more, not {count}"
                )
            if state.is_finished and not self._recorder.has_curve_point(state.step):
                for curve in (self._progress.curve, self._progress.validation_curve):
                    del curve[-1:]  # it marked the end of the shorter loop
            state.is_finished = False
        self._restore(state)
        state.length = count
        return state

    def _restore(self, state: LoopState) -> None:
        is_migrated = self._progress.loops[-1].length is None
        self._recorder.checkpoints.restore(self._recorder.sess, state.checkpoint, by_order=is_migrated)
        self._recorder.config.data.train.seek(state.images_seen)
        self._progress.step = state.step

    def _iterate_inner_steps(self, count: int) -> Iterator[int]:
        assert self._state
        state, skipped_count = self._state, min(count, self._skip_count or 0)
        if self._skip_count is not None:
            self._skip_count -= skipped_count
            self._restore(state)  # again, because the epoch's code before this loop has run again
        for index in range(skipped_count, count):
            if state.inner_steps:  # otherwise the outer loop has just had its turn
                self._save_if_due(state)
            state.inner_steps, self._skip_count = state.inner_steps + 1, None
            yield from self._run_step(index)

    def _run_step(self, index: int) -> Iterator[int]:
        self._progress.step += 1
        self.has_changes = True
        yield index
        self._advance_bar()
        self._instrumentation.after_step(self._progress.step)
        if self._recorder.has_curve_point(self._progress.step):
            self._recorder.add_curve_points()

    def _save_if_due(self, state: LoopState) -> None:
        if self._stop_request.exit_status or self._schedule.is_due():
            start_time = self._instrumentation.clock()
            self._write_state(state)
            self._commit(state)
            self._schedule.record_save(self._instrumentation.clock() - start_time)

    def _write_state(self, state: LoopState) -> None:
        if self._is_saved and self.has_changes:
            state.checkpoint = self._recorder.write_checkpoint()
            state.step, state.images_seen = (
                self._progress.step,
                self._recorder.config.data.train.examples_seen,
            )

    def _write_final_state(self, state: LoopState) -> None:
        if self._is_saved and self.has_changes:
            self._recorder.add_curve_points()
        self._write_state(state)
        self._recorder.stopwatch.stop()
        state.is_finished = True

    def _commit(self, state: LoopState) -> None:
        if self._is_saved and self.has_changes:
            self._progress.loops[self._saved_count - 1 :] = [copy.copy(state)]
            self._recorder.commit(state.checkpoint)
        if self._stop_request.exit_status:
            raise KeyboardInterrupt
