"""Copy a rewritten call from its scratch graph into the user's graph, beside the original ops."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis, matching
from tf1_mnist.rewrite.analysis import Call

SCOPE = "tf1_mnist_clone/"


class NotCloneableError(Exception):
    """A clone of the call would not behave as the original ops do."""


@dataclass
class Rewrite:
    """The replacements in a scratch graph. An op is replaced by the op of its first output's replacement."""

    scratch: tf.Graph
    call: Call
    original_ops: list[tf.Operation]  # sorted topologically
    replacements: dict[str, tf.Tensor] = field(default_factory=dict)  # by tensor name
    removed_ops: set[tf.Operation] = field(default_factory=set)  # control edges from these are dropped
    added_controls: dict[tf.Operation, set[tf.Operation]] = field(default_factory=dict)
    replaced_names: list[str] = field(default_factory=list)  # of the forward ops that have a fast layer

    @property
    def roots(self) -> set[tf.Operation]:
        names = (*self.call.fetches, *self.call.targets)
        return {self.scratch.get_operation_by_name(name.partition(":")[0]) for name in names}

    def resolve_tensor(self, tensor: tf.Tensor) -> tf.Tensor:
        while tensor.name in self.replacements:
            tensor = self.replacements[tensor.name]
        return tensor

    def resolve_op(self, op: tf.Operation) -> tf.Operation:
        if not op.outputs or op.outputs[0].name not in self.replacements:
            return op
        replacement = self.resolve_tensor(op.outputs[0]).op
        # A control edge must not keep a cancelled transpose alive.
        return replacement.inputs[0].op if replacement.type == "Transpose" else replacement

    def get_control_inputs(self, op: tf.Operation) -> list[tf.Operation]:
        kept = [self.resolve_op(control) for control in op.control_inputs if control not in self.removed_ops]
        return [*kept, *sorted(self.added_controls.get(op, ()), key=lambda control: control.name)]

    def get_dependencies(self, op: tf.Operation) -> list[tf.Operation]:
        return [*(self.resolve_tensor(tensor).op for tensor in op.inputs), *self.get_control_inputs(op)]

    def sort_live_ops(self) -> list[tf.Operation]:
        """The ops that the call needs after the replacements, dependencies first."""
        fetches = [self.resolve_tensor(self.scratch.get_tensor_by_name(name)) for name in self.call.fetches]
        targets = [self.resolve_op(self.scratch.get_operation_by_name(name)) for name in self.call.targets]
        return analysis.sort_topologically(
            [*(fetch.op for fetch in fetches), *targets], self.get_dependencies
        )


@dataclass
class Clone:
    call: Call  # the original fetches and feeds come first, in their order
    constant_feeds: list[np.ndarray]  # the values of the remaining feeds
    replaced_names: list[str]
    original_names: dict[str, str]  # for each copy of an original op


def clone_call(graph: tf.Graph, feeds: tuple[str, ...], rewrite: Rewrite) -> Clone:
    """Add the ops that differ from the originals to `graph`. All other ops are shared."""
    scratch, call = rewrite.scratch, rewrite.call
    fetches = [rewrite.resolve_tensor(scratch.get_tensor_by_name(name)) for name in call.fetches]
    targets = [rewrite.resolve_op(scratch.get_operation_by_name(name)) for name in call.targets]
    ops = rewrite.sort_live_ops()
    if any(map(analysis.has_side_effects, set(rewrite.original_ops).difference(ops))):
        raise NotCloneableError
    changed_ops, constant_feeds = _find_changed_ops(graph, rewrite, ops)

    if type(graph) is tf.Graph:
        graph.__class__ = GraphWithHiddenClones
    copies: dict[tf.Operation, tf.Operation] = {}

    def get_op(op: tf.Operation) -> tf.Operation:
        return copies[op] if op in changed_ops else graph.get_operation_by_name(op.name)

    def get_tensor(tensor: tf.Tensor) -> tf.Tensor:
        if tensor.op.name.startswith(analysis.FEED_SCOPE):
            return graph.get_tensor_by_name(feeds[int(tensor.op.name.partition("/")[2])])
        return get_op(tensor.op).outputs[tensor.value_index]

    # The caller of `run` may be inside any of these contexts, and the clone must not inherit them.
    with (
        graph.as_default(),
        graph.control_dependencies(None),
        graph.colocate_with(None, ignore_existing=True),
    ):
        with graph.name_scope(SCOPE), graph.name_scope("call"):
            for op in filter(changed_ops.__contains__, ops):
                inputs = [get_tensor(rewrite.resolve_tensor(tensor)) for tensor in op.inputs]
                attributes, dtypes = (
                    matching.get_public_attributes(op),
                    [tensor.dtype for tensor in op.inputs],
                )
                with graph.device(op.device):
                    copies[op] = graph.create_op(op.type, inputs, None, dtypes, op.name, attributes)
                # Not `control_dependencies`, which sets an attribute on the original ops.
                copies[op]._add_control_inputs(list(map(get_op, rewrite.get_control_inputs(op))))
    cloned_call = Call(
        tuple(get_tensor(fetch).name for fetch in fetches),
        tuple(get_op(target).name for target in targets),
        (*feeds, *constant_feeds),
    )
    original_names = {copies[op].name: op.name for op in rewrite.original_ops if op in copies}
    return Clone(cloned_call, list(constant_feeds.values()), rewrite.replaced_names, original_names)


def _find_changed_ops(
    graph: tf.Graph, rewrite: Rewrite, ops: list[tf.Operation]
) -> tuple[set[tf.Operation], dict[str, np.ndarray]]:
    """The ops that need a copy, and the tensors to feed so that seeded random ops need none.

    A random op keeps its state in its kernel, so a seeded copy would repeat the original's values.
    Its shape input is fed, and so the original op runs without the original layers before it.
    """
    original_ops = set(rewrite.original_ops)
    conditional_ops = find_conditional_ops(rewrite.original_ops)
    changed_ops: set[tf.Operation] = set()
    constant_feeds = {}
    for op in ops:
        inputs = [t for t in op.inputs if t.name in rewrite.replacements or t.op in changed_ops]
        controls = rewrite.get_control_inputs(op)
        has_new_controls = controls != op.control_inputs or not changed_ops.isdisjoint(controls)
        if op in original_ops and not inputs and not has_new_controls:
            continue
        if op.type in (*analysis.LOOP_TYPES, "VariableV2"):  # loops are cyclic, and variables have identity
            raise NotCloneableError
        if not _is_seeded(op):
            changed_ops.add(op)
            continue
        if has_new_controls or op in conditional_ops:  # a fed input would run it in either branch
            raise NotCloneableError
        for tensor in inputs:
            value = tf.get_static_value(tensor)
            if value is None or not graph.is_feedable(graph.get_tensor_by_name(tensor.name)):
                raise NotCloneableError
            constant_feeds[tensor.name] = np.asarray(value, tensor.dtype.as_numpy_dtype)
    return changed_ops, constant_feeds


def find_conditional_ops(ops: list[tf.Operation]) -> set[tf.Operation]:
    """The ops inside a `tf.cond`."""
    return analysis.find_descendants(ops, lambda op: op.type in ("Switch", "RefSwitch"), until="Merge")


def _is_seeded(op: tf.Operation) -> bool:
    """A function call counts if any function of the graph has a seeded op."""
    if not op.op_def.is_stateful:
        return False
    nodes = [op.node_def]
    if op.type.endswith(analysis.FUNCTION_CALL_SUFFIXES):
        nodes = [node for function in op.graph.as_graph_def().library.function for node in function.node_def]
    return any(node.attr[name].i for node in nodes for name in ("seed", "seed2") if name in node.attr)


class GraphWithHiddenClones(tf.Graph):
    """Every listing and export omits the clones. A session reads the C graph, which has them."""

    def get_operations(self) -> list[tf.Operation]:
        return [op for op in super().get_operations() if not op.name.startswith(SCOPE)]

    @property
    def _nodes_by_id(self) -> dict[int, tf.Operation]:
        return {op._id: op for op in self.get_operations()}

    def _as_graph_def(self, *arguments: Any, **options: Any) -> tuple[tf.GraphDef, int]:
        graph_def, version = super()._as_graph_def(*arguments, **options)
        for index in reversed(range(len(graph_def.node))):
            if graph_def.node[index].name.startswith(SCOPE):
                del graph_def.node[index]
        return graph_def, version
