"""A `tf.train.Saver` that works in any directory."""

import os
import re
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

from tf1_mnist.import_tf import tf
from tf1_mnist.storage import files

UNINITIALIZED_VARIABLE = re.compile("uninitialized|Could not find variable")
# How TensorFlow reports a file that another Windows process has open, or a lost mount.
RETRYABLE_ERRORS = (
    tf.errors.UnknownError,
    tf.errors.FailedPreconditionError,
    tf.errors.PermissionDeniedError,
)


class Saver(tf.train.Saver):
    """Passes TensorFlow only a checkpoint's file name, from inside its directory.

    TensorFlow reads a path as a glob pattern, so brackets break it. On Windows it cannot create or find
    a directory whose path has Chinese characters.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{"save_relative_paths": True} | options)  # so that the directory can move

    def save(
        self,
        sess: tf.Session,
        save_path: str | Path,
        *args: Any,
        write_meta_graph: bool = True,
        **options: Any,
    ) -> str:
        path = Path(save_path).absolute()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with chdir(path.parent):
                name = files.retry_until_timeout(
                    lambda: self._save_here(sess, path.name, *args, **options), BlockingIOError
                )
        except OSError as error:
            raise files.create_write_error(path, error.strerror or str(error)) from None
        if write_meta_graph:
            files.write_atomically(
                path.with_name(f"{name}.meta"), self.export_meta_graph().SerializeToString()
            )
        return str(path.with_name(name))

    def restore(self, sess: tf.Session, save_path: str | Path) -> None:
        with chdir(Path(save_path).parent):
            super().restore(sess, Path(save_path).name)

    def _save_here(self, sess: tf.Session, name: str, *args: Any, **options: Any) -> str:
        """Raises BlockingIOError for an I/O error that may be temporary, and OSError for any other."""
        self._convert_kept_paths(lambda path: f"./{path.name}" if path.parent == Path.cwd() else str(path))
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
        finally:
            self._convert_kept_paths(os.path.abspath)  # the next save may be in another directory

    def _convert_kept_paths(self, convert: Callable[[Path], str]) -> None:
        kept = [(convert(Path(path)), time) for path, time in self._last_checkpoints]
        self.set_last_checkpoints_with_time(kept)
