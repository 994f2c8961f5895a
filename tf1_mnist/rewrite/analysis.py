"""Questions about a call's ops: which of them run, what they cost, and their static shapes."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from tf1_mnist.import_tf import tf

Shape = tuple[int, ...]
MIN_PARALLEL_MACS = 4_000_000  # in a smaller call, waking a thread costs more than it gains
FEED_SCOPE = "tf1_mnist_feed"
UPDATE_OP_TYPES = re.compile(r"(Resource)?((Sparse)?Apply|Scatter(?!Nd$))|Assign")
GRADIENT_OP_TYPES = re.compile(r"Grad(V\d)?$|BackpropFilter$")
GRADIENT_SCOPE = re.compile(r"(?:^|/)gradients(?:_\d+)?/")
FUNCTION_CALL_SUFFIXES = ("While", "If", "Case", "PartitionedCall")
SHAPE_TYPES = ("Shape", "ShapeN")
LOOP_TYPES = ("Enter", "RefEnter", "Exit", "NextIteration", "LoopCond")
CONV_GRADIENT_TYPES = ("Conv2DBackpropInput", "Conv2DBackpropFilter")


class Call(NamedTuple):
    """One `Session.run`, by names."""

    fetches: tuple[str, ...]  # tensors
    targets: tuple[str, ...]  # ops
    feeds: tuple[str, ...]


def sort_topologically(
    roots: Iterable[tf.Operation], get_dependencies: Callable[[tf.Operation], Iterable[tf.Operation]]
) -> list[tf.Operation]:
    """`roots` and all they depend on, dependencies first. Iterative, because unrolled RNNs are deep."""
    ordered, visited = [], set()
    stack = [(op, False) for op in roots]
    while stack:
        op, is_expanded = stack.pop()
        if is_expanded:
            ordered.append(op)
        elif op not in visited:
            visited.add(op)
            stack.append((op, True))
            stack += [(dependency, False) for dependency in get_dependencies(op)]
    return ordered


def find_ancestors(roots: Iterable[tf.Operation], feeds: Collection[str] = ()) -> list[tf.Operation]:
    """The ops that must run for `roots`, themselves included, when the tensors in `feeds` are fed."""
    return sort_topologically(
        roots,
        lambda op: [*(tensor.op for tensor in op.inputs if tensor.name not in feeds), *op.control_inputs],
    )


def find_needed_ops(graph: tf.Graph, call: Call) -> list[tf.Operation]:
    roots = [graph.get_tensor_by_name(name).op for name in call.fetches if name not in call.feeds]
    return find_ancestors([*roots, *map(graph.get_operation_by_name, call.targets)], call.feeds)


def find_descendants(
    ops: list[tf.Operation], is_source: Callable[[tf.Operation], object], until: str | None = None
) -> set[tf.Operation]:
    """The sources, and the ops that depend on one up to an op of type `until`. `ops` is sorted."""
    found: set[tf.Operation] = set()
    for op in ops:
        dependencies = [*(tensor.op for tensor in op.inputs), *op.control_inputs]
        if is_source(op) or (op.type != until and not found.isdisjoint(dependencies)):
            found.add(op)
    return found


def is_update(op: tf.Operation) -> bool:
    return bool(UPDATE_OP_TYPES.match(op.type))


def is_variable(op: tf.Operation) -> bool:
    return op.type in ("VariableV2", "VarHandleOp")


def has_side_effects(op: tf.Operation) -> bool:
    reads_variable = is_variable(op) or op.type == "ReadVariableOp"
    return is_update(op) or (op.op_def.is_stateful and not reads_variable)


def is_gradient(op: tf.Operation) -> bool:
    return bool(GRADIENT_OP_TYPES.search(op.type) or GRADIENT_SCOPE.search(op.name))


def count_macs(op: tf.Operation, batch_size: int = 1) -> int:
    """Multiply-accumulate operations of a matmul or convolution. Unknown dimensions are `batch_size`."""

    def get_shape(tensor: tf.Tensor) -> list[int]:
        return [batch_size if size is None else size for size in tensor.shape.as_list()]

    if op.type not in ("MatMul", "Conv2D", "DepthwiseConv2dNative", *CONV_GRADIENT_TYPES):
        return 0
    output = op.inputs[2] if op.type in CONV_GRADIENT_TYPES else op.outputs[0]
    weights = op.outputs[0] if op.type == "Conv2DBackpropFilter" else op.inputs[1]
    if None in (output.shape.rank, weights.shape.rank):
        return 0
    return math.prod(get_shape(output)[:-1]) * math.prod(get_shape(weights))


def copy_with_static_shapes(
    graph: tf.Graph, call: Call, feed_shapes: tuple[Shape, ...] | None
) -> tuple[tf.Graph, Call]:
    """A scratch copy of the call's ops, with a placeholder for each feed, and the same call on that copy."""
    graph_def = graph.as_graph_def()
    nodes = {node.name: node for node in graph_def.node}
    subgraph = tf.GraphDef(versions=graph_def.versions, library=graph_def.library)
    placeholders = {name: f"{FEED_SCOPE}/{index}:0" for index, name in enumerate(call.feeds)}
    for op in find_needed_ops(graph, call):
        node = subgraph.node.add()
        node.CopyFrom(nodes[op.name])
        node.attr.pop("_class", None)  # colocation, possibly with an op that is not copied
        for index, tensor in enumerate(op.inputs):
            node.input[index] = placeholders.get(tensor.name, tensor.name)
    for index, feed in enumerate(map(graph.get_tensor_by_name, call.feeds)):
        node = subgraph.node.add(name=f"{FEED_SCOPE}/{index}", op="Placeholder")
        node.attr["dtype"].type = feed.dtype.base_dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(
            tf.TensorShape(feed_shapes[index] if feed_shapes else feed.shape).as_proto()
        )
    with tf.Graph().as_default() as scratch:
        tf.import_graph_def(subgraph, name="")
    return scratch, Call(tuple(placeholders.get(name, name) for name in call.fetches), call.targets, ())
