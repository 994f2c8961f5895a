"""Checks before training, for failures that TensorFlow would not report clearly."""

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import onednn
from tf1_mnist.runtime import gpu, machine, session
from tf1_mnist.storage import signature


def check_batch_memory(fetches: list[tf.Tensor], batch_size: int) -> None:
    """On a CPU, TensorFlow hangs or crashes when memory runs out. On a GPU it raises an error."""
    required_bytes = signature.count_bytes_per_example(fetches) * batch_size
    if not gpu.is_available() and required_bytes > (available_bytes := machine.get_available_memory()):
        raise UserError(
            f"--batch-size {batch_size} needs about {required_bytes / 1e9:.1f} GB of memory, and this "
            f"process can have {available_bytes / 1e9:.1f} GB; use a smaller one"
        )


def check_gradients(sess: tf.Session) -> None:
    """Only our session replaces the gradient that oneDNN computes wrongly."""
    if not isinstance(sess, session.Session):
        has_gpu = gpu.is_available() and sess._config.device_count.get("GPU", 1) > 0
        if op_name := onednn.find_faulty_op(sess.graph, sess.graph.get_operations(), has_gpu):
            raise onednn.create_error(op_name)
