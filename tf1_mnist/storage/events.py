"""A run's TensorBoard event file."""

import time
from pathlib import Path
from typing import Any

from tf1_mnist.import_tf import tf
from tf1_mnist.storage import directory, files


class EventWriter:
    """`tf.summary.FileWriter` fails on Windows under a Chinese directory name."""

    def __init__(self, run_dir: Path, graph: tf.Graph, step: int) -> None:
        self._path = run_dir / directory.TENSORBOARD / f"events.out.tfevents.{time.time():.6f}"
        self._buffer: list[bytes] = []
        self._writer: tf.io.TFRecordWriter | None = None
        self._add_event(file_version="brain.Event:2")
        # This makes TensorBoard drop what a killed run wrote after its last save. It ignores the first one.
        self._add_event(session_log=tf.SessionLog(status=tf.SessionLog.START), step=step + 1)
        self._add_event(graph_def=graph.as_graph_def().SerializeToString())

    def add_scalars(self, step: int, values: dict[str, float]) -> None:
        scalars = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._add_event(summary=tf.Summary(value=scalars), step=step)

    def _add_event(self, **fields: Any) -> None:
        self._buffer.append(tf.Event(wall_time=time.time(), **fields).SerializeToString())

    def flush(self) -> None:
        try:
            if not self._writer:
                self._path.parent.mkdir(exist_ok=True)
                self._writer = tf.io.TFRecordWriter(str(self._path))
            while self._buffer:
                self._writer.write(self._buffer.pop(0))
            self._writer.flush()
        except (OSError, tf.errors.OpError) as error:
            raise files.create_write_error(self._path, str(error).rpartition("; ")[2]) from None

    def close(self) -> None:
        self._writer = None  # buffered events are newer than the last checkpoint, so they are dropped
