"""Equal forms of the two ops that oneDNN, which we turn on, computes wrongly or very slowly."""

from tf1_mnist.errors import UserError
from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis

# isort: split
from tensorflow.python.util._pywrap_util_port import IsMklEnabled as is_enabled

MIN_SAFE_CHANNELS = 16  # with AVX-512; 8 with AVX2


def _is_faulty(node: tf.NodeDef, kernel_shape: tf.TensorShape) -> bool:
    """Whether `node` may be the kernel gradient of a strided 1x1 convolution on few channels."""
    return (
        node.op == "Conv2DBackpropFilter"
        and is_enabled()
        and max(node.attr["strides"].list.i) > 1
        and any(kernel_shape.is_compatible_with([1, 1, count, None]) for count in range(MIN_SAFE_CHANNELS))
    )


def is_faulty_op(op: tf.Operation) -> bool:
    return op.type == "Conv2DBackpropFilter" and _is_faulty(op.node_def, op.outputs[0].shape)


def find_faulty_function_op(graph: tf.Graph, ops: list[tf.Operation]) -> str | None:
    if any(op.type.endswith(analysis.FUNCTION_CALL_SUFFIXES) for op in ops):
        for function in graph.as_graph_def(add_shapes=True).library.function:
            for node in function.node_def:
                shapes = node.attr["_output_shapes"].list.shape
                if _is_faulty(node, tf.TensorShape(shapes[0] if shapes else None)):
                    return node.name
    return None


def select_cpu_ops(ops: list[tf.Operation], has_gpu: bool) -> list[tf.Operation]:
    """With a GPU, only a convolution that is pinned to the CPU runs there."""
    return [op for op in ops if not has_gpu or "cpu" in op.device.lower()]


def find_faulty_op(graph: tf.Graph, ops: list[tf.Operation], has_gpu: bool) -> str | None:
    ops = select_cpu_ops(ops, has_gpu)
    return next((op.name for op in ops if is_faulty_op(op)), None) or find_faulty_function_op(graph, ops)


def create_error(op_name: str) -> UserError:
    return UserError(
        f"oneDNN computes {op_name} wrongly (strided 1x1 convolution), and this call cannot be cloned; "
        "set the environment variable TF_ENABLE_ONEDNN_OPTS=0"
    )


def is_single_image_conv(op: tf.Operation) -> bool:
    """With TensorFlow 2.22, oneDNN runs its reference kernel for these, which is 200 times slower."""
    return op.type == "Conv2D" and is_enabled() and op.inputs[0].shape[:1].as_list() == [1]


def build_two_image_conv(op: tf.Operation) -> tf.Tensor:
    x, kernel = op.inputs
    inputs = [tf.concat([x, x], 0), kernel]
    return op.graph.create_op(op.type, inputs, attrs=dict(op.node_def.attr)).outputs[0][:1]


def build_safe_gradient(op: tf.Operation) -> tf.Tensor:
    """Stride 1 on the pixels that the strided 1x1 kernel reads."""
    x, kernel_shape, gradient = op.inputs
    if op.get_attr("padding") == b"EXPLICIT":
        x = tf.pad(x, tf.reshape(op.get_attr("explicit_paddings"), [4, 2]))
    x = x[tuple(slice(None, None, stride) for stride in op.get_attr("strides"))]
    return tf.nn.conv2d_backprop_filter(
        x, kernel_shape, gradient, [1, 1, 1, 1], "VALID", data_format=op.get_attr("data_format").decode()
    )
