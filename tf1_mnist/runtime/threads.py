"""The thread pools of a session, and the thread policy of each call."""

import os
from enum import Enum, auto

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite.analysis import MIN_PARALLEL_MACS
from tf1_mnist.rewrite.optimizer import CallPlan
from tf1_mnist.runtime import machine

MIN_RUN_HANDLER_MACS = 200_000_000  # that pool polls once it exists, so only large calls start it
CALLER_THREAD = -1
THREAD_VARIABLES = {"TF_NUM_INTEROP_THREADS", "TF_NUM_INTRAOP_THREADS"}


class ThreadPolicy(Enum):
    INTER_OP = auto()  # independent branches: each core runs whole ops
    INTRA_OP = auto()  # a chain of large ops: the cores share each op


def has_user_settings(config: tf.ConfigProto) -> bool:
    counts = config.inter_op_parallelism_threads, config.intra_op_parallelism_threads
    return bool(any(counts) or config.session_inter_op_thread_pool or THREAD_VARIABLES & os.environ.keys())


def configure_pools(config: tf.ConfigProto, policy: ThreadPolicy) -> None:
    core_count = machine.get_core_count()
    # Not the global pool, which keeps the size that the process's first session gave it.
    config.session_inter_op_thread_pool.add(num_threads=core_count)
    config.intra_op_parallelism_threads = (
        core_count if policy is ThreadPolicy.INTRA_OP else max(1, core_count // 2)
    )
    if policy is not ThreadPolicy.INTRA_OP and not config.graph_options.HasField("rewrite_options"):
        options = config.graph_options.rewrite_options
        options.remapping = options.OFF  # oneDNN's fused ops have too much overhead for small ops


def get_run_options(plan: CallPlan, session_policy: ThreadPolicy) -> tf.RunOptions:
    """Fast layers use the inter-op pool. Original ops, unless of middle size, run in the caller's thread."""
    if plan.clone and plan.clone.replaced_names:
        return tf.RunOptions()
    options = tf.RunOptions(inter_op_thread_pool=CALLER_THREAD)
    if session_policy is not ThreadPolicy.INTRA_OP:
        # The session's intra-op pool has half the cores and cannot be resized. The run handler's has all.
        use_run_handler = plan.mac_count >= MIN_RUN_HANDLER_MACS and plan.is_final
        options.experimental.use_run_handler_pool = use_run_handler
        if plan.mac_count >= MIN_PARALLEL_MACS and not use_run_handler:
            options.inter_op_thread_pool = 0
    return options
