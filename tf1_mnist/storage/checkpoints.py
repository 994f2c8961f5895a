"""Crash-safe checkpoints: progress.json always names a complete checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.runtime.session import Session
from tf1_mnist.storage import directory, files, records, saver
from tf1_mnist.storage.records import Progress
from tf1_mnist.storage.signature import InferenceSignature

# isort: split
from google.protobuf.message import DecodeError

GRAPH = f"{directory.CHECKPOINTS}/graph.meta"


class Checkpoints:
    def __init__(self, run_dir: Path, progress: Progress) -> None:
        self._run_dir, self._progress = run_dir, progress
        self._saver = saver.Saver(max_to_keep=None, name="checkpoint")

    def save_graph(self, signature: InferenceSignature | None) -> None:
        """progress.json is written first, so that --resume works from here on."""
        records.write_record(self._run_dir, self._progress)
        if signature:
            signature.add_to_collections()
        meta_graph = self._saver.export_meta_graph(clear_devices=True)
        files.write_atomically(self._run_dir / GRAPH, meta_graph.SerializeToString())

    def save(self, sess: tf.Session) -> None:
        """The new checkpoint is durable before progress.json names it. Only then is the old one removed."""
        checkpoint = f"{directory.CHECKPOINTS}/step-{self._progress.step}.ckpt"
        path = self._run_dir / checkpoint
        if self._progress.checkpoint != checkpoint:
            self._saver.save(sess, path, write_meta_graph=False)
            try:
                for file in path.parent.glob(f"{path.name}.*"):
                    files.sync_file(file)
            except OSError as error:
                raise files.create_write_error(path, str(error.strerror)) from None
            files.sync_directory(path.parent)
            self._progress.checkpoint = checkpoint
        records.write_record(self._run_dir, self._progress)
        saver.remove_files(path.parent, "step-*", keep=path.name)

    def restore(self, sess: tf.Session) -> None:
        restore_checkpoint(self._saver, sess, self._run_dir / self._progress.checkpoint)


def restore_checkpoint(restorer: saver.Saver, sess: tf.Session, checkpoint: Path) -> None:
    try:
        restorer.restore(sess, checkpoint)
    except (OSError, ValueError, tf.errors.OpError):
        raise UserError(
            f"{checkpoint} is missing, damaged or from another network; "
            "copy the whole run directory again, or train again"
        ) from None


@contextmanager
def load_run(run_dir: Path) -> Iterator[tuple[tf.Session, Progress]]:
    """A session with a run's latest weights. Its graph is the default one."""
    if records.read_progress(run_dir).step == 0:
        raise UserError(f"{run_dir} has no trained weights yet; continue that run with --resume")
    with tf.Graph().as_default():
        try:
            imported = tf.train.import_meta_graph(tf.MetaGraphDef.FromString((run_dir / GRAPH).read_bytes()))
        except (OSError, ValueError, DecodeError, tf.errors.OpError):
            imported = None
        if imported is None:
            raise UserError(f"{run_dir / GRAPH} is missing or damaged; copy the whole run directory again")
        restorer = saver.Saver(saver_def=imported.saver_def)
        with Session() as sess:
            while True:
                progress = records.read_progress(run_dir)
                try:
                    restore_checkpoint(restorer, sess, run_dir / progress.checkpoint)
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
        f"{run_dir} cannot classify new images: its script preprocesses them outside the graph, or has no "
        "[batch, 10] output; feed the images unchanged, preprocess with TensorFlow ops, and train again"
    )
