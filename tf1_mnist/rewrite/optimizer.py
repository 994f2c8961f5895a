"""Decide which calls of a graph get a clone, and keep the clones for all of its sessions."""

import threading
from collections import Counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis, cloning, onednn, ordering, passes
from tf1_mnist.rewrite.analysis import Call, Shape
from tf1_mnist.rewrite.cloning import Clone

# These bound the graph's growth in a program that builds ops in its loop, or feeds many batch sizes.
MAX_FIRST_RUN_ATTEMPTS = 6  # after this many, only a call that repeats is optimized
MIN_REPEAT_COUNT = 3
MAX_ATTEMPTS = 32
DEFAULT_BATCH_SIZE = 100  # assumed for a call without feeds

_optimizers: WeakKeyDictionary[tf.Graph, "CallOptimizer"] = WeakKeyDictionary()


class CallSummary(NamedTuple):
    is_optimizable: bool
    is_training: bool
    has_convolution: bool
    has_race: bool  # nothing orders a variable's update and one of its reads
    faulty_op_name: str | None
    fixed_macs: int
    macs_per_example: int


class CloneKey(NamedTuple):
    call: Call
    feed_shapes: tuple[Shape, ...] | None  # None for a clone that accepts any
    replace_layers: bool  # False only works around oneDNN, and orders reads before updates


class CallPlan(NamedTuple):
    clone: Clone | None  # None runs the original ops
    mac_count: int
    is_final: bool = True  # False if the call will be optimized when it repeats


def get_optimizer(graph: tf.Graph) -> "CallOptimizer":
    return _optimizers.setdefault(graph, CallOptimizer())


class CallOptimizer:
    """It holds only names, so that the graph can be garbage-collected."""

    def __init__(self) -> None:
        self.is_enabled: bool | None = None  # None leaves the choice to the session
        self.optimizes_small_calls = False  # even if not enabled; they have no layers to replace
        self.thresholds = passes.Thresholds()
        self.clones: dict[CloneKey, Clone | None] = {}  # None for a failed attempt
        self.training_replacements: list[str] = []  # in the training call that was planned last
        self._summaries: dict[tuple[Call, bool], CallSummary] = {}
        self._run_counts: Counter[tuple[Call, tuple[Shape, ...]]] = Counter()
        self._lock = threading.Lock()

    def plan_call(
        self, graph: tf.Graph, call: Call, feed_shapes: tuple[Shape, ...], optimize: bool, has_gpu: bool
    ) -> CallPlan:
        with self._lock:
            if (call, has_gpu) not in self._summaries:
                self._summaries[call, has_gpu] = _summarize_call(graph, call, has_gpu)
            summary = self._summaries[call, has_gpu]
            batch_size = max((shape[0] for shape in feed_shapes if shape), default=DEFAULT_BATCH_SIZE)
            mac_count = summary.fixed_macs + summary.macs_per_example * batch_size
            self._run_counts[call, feed_shapes] += 1
            run_count, candidates = self._run_counts[call, feed_shapes], []
            is_large, is_deferred = mac_count >= self.thresholds.min_parallel_macs, False
            optimize = optimize or (self.optimizes_small_calls and not is_large)
            if optimize and not has_gpu and summary.is_optimizable and (summary.is_training or is_large):
                total_macs = run_count * mac_count
                is_deferred = not summary.is_training and total_macs < self.thresholds.min_inference_macs
                candidates += [] if is_deferred else [CloneKey(call, feed_shapes, replace_layers=True)]
            if summary.has_convolution and batch_size == 1 and onednn.is_enabled():
                candidates.append(CloneKey(call, feed_shapes, replace_layers=False))

            is_repeated = run_count >= MIN_REPEAT_COUNT
            max_attempts = MAX_ATTEMPTS if is_repeated else MAX_FIRST_RUN_ATTEMPTS
            allowed = [key for key in candidates if key in self.clones or len(self.clones) < max_attempts]
            clone = next(filter(None, (self._get_clone(graph, key) for key in allowed)), None)
            if (summary.faulty_op_name or summary.has_race) and not clone:
                clone = self._get_clone(graph, CloneKey(call, None, replace_layers=False))
                if summary.faulty_op_name and not clone:
                    raise onednn.create_error(summary.faulty_op_name)
            if summary.is_training and mac_count:
                self.training_replacements = clone.replaced_names if clone else []
            return CallPlan(
                clone, mac_count, is_final=not is_deferred and (is_repeated or allowed == candidates)
            )

    def _get_clone(self, graph: tf.Graph, key: CloneKey) -> Clone | None:
        if key not in self.clones:
            try:
                self.clones[key] = _build_clone(graph, key, self.thresholds)
            except cloning.NotCloneableError:
                self.clones[key] = None
        return self.clones[key]


def _summarize_call(graph: tf.Graph, call: Call, has_gpu: bool) -> CallSummary:
    """Training and inference are optimizable. A call that only computes gradients is not."""
    ops = analysis.find_needed_ops(graph, call)
    lacks_feed = any(op.type == "Placeholder" and op.outputs[0].name not in call.feeds for op in ops)
    has_loop = any(op.type in analysis.LOOP_TYPES for op in ops)
    has_gradient, has_update = any(map(analysis.is_gradient, ops)), any(map(analysis.is_update, ops))
    only_differentiates = has_gradient and not has_update
    fixed_macs, single_macs = (sum(analysis.count_macs(op, size) for op in ops) for size in (0, 1))
    return CallSummary(
        is_optimizable=single_macs > 0 and not (lacks_feed or has_loop or only_differentiates),
        is_training=has_gradient and has_update,
        has_convolution=any(op.type == "Conv2D" for op in onednn.select_cpu_ops(ops, has_gpu)),
        has_race=has_gradient and not has_loop and not lacks_feed and ordering.has_race(graph, call, ops),
        faulty_op_name=onednn.find_faulty_op(graph, ops, has_gpu),
        fixed_macs=fixed_macs,
        macs_per_example=single_macs - fixed_macs,
    )


def _build_clone(graph: tf.Graph, key: CloneKey, thresholds: passes.Thresholds) -> Clone | None:
    if graph.finalized:
        return None
    try:
        scratch, scratch_call = analysis.copy_with_static_shapes(graph, key.call, key.feed_shapes)
    except ValueError:  # the fed shapes are inconsistent, which the original ops will report
        return None
    rewrite = cloning.Rewrite(scratch, scratch_call, analysis.find_needed_ops(scratch, scratch_call))
    with scratch.as_default():
        if key.replace_layers and not passes.replace_layers(rewrite, thresholds):
            return None
        passes.replace_faulty_gradients(rewrite)
        passes.replace_single_image_convs(rewrite)
        if key.feed_shapes is not None:
            passes.remove_unused_gradients(rewrite)
            passes.fold_shape_ops(rewrite)
    ordering.order_reads_and_updates(rewrite)
    return cloning.clone_call(graph, key.call.feeds, rewrite)
