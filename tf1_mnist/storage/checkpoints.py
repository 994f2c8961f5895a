"""Crash-safe checkpoints: progress.json names only complete ones."""

import zlib
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import numpy as np

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.runtime.session import Session
from tf1_mnist.storage import directory, files, records
from tf1_mnist.storage.records import Progress
from tf1_mnist.storage.saver import Saver
from tf1_mnist.storage.signature import InferenceSignature

# isort: split
from google.protobuf.message import DecodeError

GRAPH = f"{directory.CHECKPOINTS}/graph.meta"
Variables = dict[tf.Variable, np.ndarray]


class Checkpoints:
    def __init__(self, run_dir: Path, progress: Progress) -> None:
        self._run_dir, self._progress = run_dir, progress
        self._savers: dict[tuple[tf.Variable, ...], Saver] = {}  # a script may add variables between loops

    def get_saver(self, variables: list[tf.Variable]) -> Saver:
        if (key := tuple(variables)) not in self._savers:
            saveables = [*variables, *tf.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS)]
            self._savers[key] = Saver(saveables, max_to_keep=None, name="checkpoint")
        return self._savers[key]

    def write(self, sess: tf.Session, variables: Variables) -> str:
        """The name has a checksum, so a checkpoint is never overwritten, and never written twice."""
        checksum = 0
        for values in variables.values():
            checksum = zlib.crc32(np.ascontiguousarray(values).data, checksum)
        checkpoint = f"{directory.CHECKPOINTS}/step-{self._progress.step}-{checksum:08x}.ckpt"
        if checkpoint != self._progress.checkpoint:
            path = self._run_dir / checkpoint
            try:
                self.get_saver(list(variables)).save(sess, path, write_meta_graph=False)
                for file in path.parent.glob(f"{path.name}.*"):
                    files.sync_file(file)
            except OSError as error:
                raise files.create_write_error(path, str(error.strerror)) from None
            files.sync_directory(path.parent)
        return checkpoint

    def commit(self, checkpoint: str) -> None:
        """The checkpoints that progress.json named before are removed only after it is durable."""
        self._progress.checkpoint = checkpoint
        records.write_record(self._run_dir, self._progress)
        kept = {Path(name).name for name in (checkpoint, *(loop.checkpoint for loop in self._progress.loops))}
        for path in (self._run_dir / directory.CHECKPOINTS).glob("step-*"):
            if path.stem not in kept:
                with suppress(OSError):  # a file that another process has open is removed next time
                    path.unlink()

    def restore(self, sess: tf.Session, checkpoint: str, by_order: bool) -> None:
        """`by_order` also accepts variables with other names, in the order of the stored graph."""
        variables, path = list(read_variables(sess)), self._run_dir / checkpoint
        with _report_corrupt_checkpoint(path):
            shapes, saver = _read_shapes(path), self.get_saver(variables)
        names = [variable.op.name for variable in variables]
        if by_order and set(names) != shapes.keys():
            with _import_graph(self._run_dir):
                names = [variable.op.name for variable in tf.global_variables()]
            saver = Saver(dict(zip(names, variables, strict=False)))
        is_complete = len(names) == len(shapes) or tf.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS)
        if not is_complete or list(map(shapes.get, names)) != [variable.shape for variable in variables]:
            raise UserError(
                f"the script's variables differ from those in {path}; start a new run, or resume with "
                "the copy of the script in that run directory"
            )
        with _report_corrupt_checkpoint(path):
            saver.restore(sess, path)


def read_variables(sess: tf.Session) -> Variables:
    """Those that are initialized. A second session may have restored only some."""
    variables = tf.global_variables()
    with suppress(tf.errors.FailedPreconditionError):
        return dict(zip(variables, sess.run(variables), strict=True))
    flags = sess.run(list(map(tf.is_variable_initialized, variables)))
    return sess.run({variable: variable for variable, flag in zip(variables, flags, strict=True) if flag})


@contextmanager
def load_run(run_dir: Path) -> Iterator[tuple[tf.Session, Progress]]:
    """A session with a run's latest weights. Its graph is the default one."""
    if not records.read_progress(run_dir).checkpoint:
        raise UserError(f"{run_dir} has no trained weights yet; continue that run with --resume")
    with _import_graph(run_dir), Session() as sess:
        while True:
            progress = records.read_progress(run_dir)
            try:
                with _report_corrupt_checkpoint(path := run_dir / progress.checkpoint):
                    names = _read_shapes(path)
                    Saver([item for item in tf.global_variables() if item.op.name in names]).restore(
                        sess, path
                    )
                break
            except UserError:  # retry if the run is training, and has just replaced that checkpoint
                if records.read_progress(run_dir).checkpoint == progress.checkpoint:
                    raise
        yield sess, progress


def load_signature(run_dir: Path) -> InferenceSignature:
    """Call it inside `load_run`."""
    if signature := InferenceSignature.from_collections():
        return signature
    raise UserError(
        f"{run_dir} cannot classify new images: its script has no `correct`, or preprocesses them outside "
        "the graph; feed the images unchanged, preprocess with TensorFlow ops, and train again"
    )


@contextmanager
def _import_graph(run_dir: Path) -> Iterator[None]:
    with tf.Graph().as_default():
        with _report_corrupt_checkpoint(run_dir / GRAPH):
            if not tf.train.import_meta_graph(tf.MetaGraphDef.FromString((run_dir / GRAPH).read_bytes())):
                raise ValueError("it has no variables")
        yield


def _read_shapes(path: Path) -> dict[str, list[int]]:
    with chdir(path.parent):  # for the same reason as `Saver`
        return tf.train.NewCheckpointReader(f"./{path.name}").get_variable_to_shape_map()


@contextmanager
def _report_corrupt_checkpoint(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, DecodeError, tf.errors.OpError):
        raise UserError(f"{path} is missing or corrupt; copy the whole run directory again") from None
