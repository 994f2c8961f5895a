"""The order of a call's variable reads and updates.

A reference variable is updated in place, so any op that consumes its buffer, or a view of that buffer, reads
it at the time that the op runs. A resource variable is read only by the ops that consume its handle.
"""

from collections import defaultdict

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis
from tf1_mnist.rewrite.cloning import NotCloneableError, Rewrite, find_conditional_ops

# Their output may share the buffer of their input.
VIEW_TYPES = {
    *("Identity", "IdentityN", "StopGradient", "Reshape", "Squeeze", "ExpandDims", "Transpose", "Cast"),
    *("Split", "SplitV", "Unpack", "Slice", "StridedSlice", "Tile", "BroadcastTo", "Sum", "AddN", "Pad"),
    *("Switch", "RefSwitch", "Merge"),
}
OpSets = dict[tf.Operation, set[tf.Operation]]


def order_reads_and_updates(rewrite: Rewrite) -> None:
    """Keep each ordering of the original ops, and make each update wait for the reads that have none."""
    original = Rewrite(rewrite.scratch, rewrite.call, rewrite.original_ops)
    ops, live_ops = rewrite.original_ops, rewrite.sort_live_ops()
    (reads, writes), effects = _find_accesses(original, ops), _find_earlier_effects(original, ops)
    new_effects = _find_earlier_effects(rewrite, live_ops)
    for op in ops:
        if op in new_effects:
            if (op in reads or analysis.has_side_effects(op)) and not effects[op] <= new_effects[op]:
                raise NotCloneableError
        elif op.type not in (*VIEW_TYPES, *analysis.SHAPE_TYPES):  # its replacement may read sooner
            if any(reads[op] & writes[update] for update in effects[op] if op in reads and update in writes):
                raise NotCloneableError
    rewrite.added_controls = _find_unordered_reads(rewrite, live_ops)


def has_race(graph: tf.Graph, call: analysis.Call, ops: list[tf.Operation]) -> bool:
    return bool(_find_unordered_reads(Rewrite(graph, call, ops), ops))


def _find_unordered_reads(rewrite: Rewrite, ops: list[tf.Operation]) -> OpSets:
    """For each update, the reads that it can wait for. Adding all of these edges makes no cycle."""
    reads, writes = _find_accesses(rewrite, ops)
    dependencies = defaultdict(list, {op: rewrite.get_dependencies(op) for op in ops})
    consumers = defaultdict(list)
    for op in ops:
        for dependency in dependencies[op]:
            consumers[dependency].append(op)
    conditional_ops, unordered = find_conditional_ops(ops), {}  # an edge from an untaken branch skips an op
    for update, variables in writes.items():
        readers = {op for op in reads if reads[op] & variables} - conditional_ops
        for edges in (dependencies, consumers):
            readers -= set(analysis.sort_topologically([update], edges.__getitem__))
        if readers:
            unordered[update] = readers
            dependencies[update] += readers
            for reader in readers:
                consumers[reader].append(update)
    return unordered


def _find_accesses(rewrite: Rewrite, ops: list[tf.Operation]) -> tuple[OpSets, OpSets]:
    """The variables that each op reads, and those that it writes."""
    aliases: OpSets = {}
    reads: OpSets = defaultdict(set)
    writes: OpSets = defaultdict(set)
    for op in ops:
        aliases[op] = {op} if analysis.is_variable(op) else set()
        for index, tensor in enumerate(map(rewrite.resolve_tensor, op.inputs)):
            if variables := aliases.get(tensor.op):
                is_written = analysis.is_update(op) and (index == 0 or _is_mutable_input(op, index))
                (writes if is_written else reads)[op] |= variables
                if op.type in VIEW_TYPES or (is_written and op.outputs):
                    aliases[op] |= variables
    return dict(reads), dict(writes)


def _is_mutable_input(op: tf.Operation, index: int) -> bool:
    return op.inputs[index].dtype == tf.resource or op.op_def.input_arg[index].is_ref


def _find_earlier_effects(rewrite: Rewrite, ops: list[tf.Operation]) -> OpSets:
    """The ops with side effects that each op runs after."""
    effects: OpSets = {}
    is_effect = set(filter(analysis.has_side_effects, ops))
    for op in ops:
        dependencies = rewrite.get_dependencies(op)
        effects[op] = is_effect.intersection(dependencies).union(
            *(effects.get(other, ()) for other in dependencies)
        )
    return effects
