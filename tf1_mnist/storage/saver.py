"""A `tf.train.Saver` that works in any directory."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import cloning
from tf1_mnist.storage import files

UNINITIALIZED_VARIABLE = re.compile("uninitialized|Could not find variable")
# How TensorFlow reports a file that another Windows process has open, or a lost mount.
RETRYABLE_ERRORS = (
    tf.errors.UnknownError,
    tf.errors.FailedPreconditionError,
    tf.errors.PermissionDeniedError,
)


_is_suspended = ContextVar("is_suspended", default=False)


@contextmanager
def suspend_saving() -> Iterator[None]:
    """While --resume skips steps, a save would overwrite an earlier checkpoint with later weights."""
    token = _is_suspended.set(True)
    try:
        yield
    finally:
        _is_suspended.reset(token)


class Saver(tf.train.Saver):
    """Passes TensorFlow only a checkpoint's file name, from inside its directory.

    TensorFlow reads a path as a glob pattern, so brackets break it. On Windows it cannot create or find
    a directory whose path has Chinese characters.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{"save_relative_paths": True} | options)  # so that the directory can move
        self._directory: Path | None = None

    def save(
        self,
        sess: tf.Session,
        save_path: str | Path,
        *args: Any,
        write_meta_graph: bool = True,
        **options: Any,
    ) -> str:
        path = Path(save_path).absolute()
        if _is_suspended.get():
            return str(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with chdir(path.parent):
                if self._directory != path.parent:  # after --resume, earlier checkpoints count as kept
                    self._directory = path.parent
                    self.set_last_checkpoints_with_time(_list_checkpoints())
                name = files.retry_until_timeout(
                    lambda: self._save_here(sess, path.name, *args, **options), BlockingIOError
                )
        except OSError as error:
            raise files.create_write_error(path, error.strerror or str(error)) from None
        finally:
            remove_files(path.parent, "*.tempstate*")  # left by a save that failed or was killed
            remove_files(path.parent, "checkpoint.tmp*")
        if write_meta_graph:
            files.write_atomically(
                path.with_name(f"{name}.meta"), self.export_meta_graph().SerializeToString()
            )
        return str(path.with_name(name))

    def restore(self, sess: tf.Session, save_path: str | Path) -> None:
        with chdir(Path(save_path).parent):
            super().restore(sess, Path(save_path).name)

    def export_meta_graph(self, filename: str | None = None, *args: Any, **options: Any) -> tf.MetaGraphDef:
        meta_graph = super().export_meta_graph(filename, *args, **options)
        cloning.remove_clones(meta_graph.graph_def)
        return meta_graph

    def _save_here(self, sess: tf.Session, name: str, *args: Any, **options: Any) -> str:
        """Raises BlockingIOError for an I/O error that may be temporary, and OSError for any other."""
        try:
            # Without "./", TensorFlow replaces the error with "Parent directory doesn't exist".
            return os.path.basename(super().save(sess, f"./{name}", *args, write_meta_graph=False, **options))
        except tf.errors.OpError as error:
            if UNINITIALIZED_VARIABLE.search(error.message):
                raise
            line = next((line for line in error.message.splitlines() if "; " in line), error.message)
            error_type = BlockingIOError if isinstance(error, RETRYABLE_ERRORS) else OSError
            raise error_type(line.rpartition("; ")[2].strip()) from None
        except ValueError as error:
            if isinstance(error.__context__, tf.errors.OpError):  # the directory really is gone
                raise BlockingIOError("the directory is not reachable") from None
            raise


def _list_checkpoints() -> list[tuple[str, float]]:
    """Names and times, oldest first. The files are authoritative: the state file may be lost or damaged."""
    listed: list[str] = []
    with suppress(ValueError, tf.errors.OpError):
        if state := tf.train.get_checkpoint_state("."):
            listed = [Path(path).name for path in state.all_model_checkpoint_paths]
    times = {name.removesuffix(".index"): os.path.getmtime(name) for name in glob.glob("*.index")}
    names = sorted(
        times, key=lambda name: (listed.index(name) if name in listed else len(listed), times[name])
    )
    return [(f"./{name}", times[name]) for name in names]


def remove_files(directory: Path, pattern: str, keep: str = "") -> None:
    """Except those of the checkpoint `keep`. A file that another process has open is removed next time."""
    for path in directory.glob(pattern):
        if path.stem != keep:
            with suppress(OSError):
                path.unlink()
