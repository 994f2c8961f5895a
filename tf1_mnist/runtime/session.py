"""A `tf.Session` that runs an optimized clone of each call, with GPU memory growth and less overhead."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import onednn
from tf1_mnist.rewrite.analysis import Call, Shape
from tf1_mnist.rewrite.optimizer import CallPlan, get_optimizer
from tf1_mnist.runtime import gpu, threads
from tf1_mnist.runtime.threads import ThreadPolicy

# isort: split
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow.python.eager import context

Executor = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


class ValidatedCall(NamedTuple):
    """Arguments that `tf.Session.run` has accepted. Holding them keeps their ids unique."""

    fetches: list[tf.Tensor | tf.Operation]
    feeds: list[tf.Tensor]
    dtypes: list[type]
    execute: Executor


class Session(tf.Session):
    """Validating the arguments takes half of a softmax step, so a repeated call skips it."""

    optimize_by_default = False  # for a graph on which `run.speed_up` was not called

    def __init__(self, target: str = "", graph: tf.Graph = None, config: tf.ConfigProto = None) -> None:
        graph = graph or tf.get_default_graph()
        self._optimizer = get_optimizer(graph)
        self._validated_calls: dict[tuple, ValidatedCall] = {}
        self._executors: dict[tuple[Call, tuple[Shape, ...]], Executor] = {}
        self._callables: dict[bytes, Callable] = {}
        self._policy: ThreadPolicy | None = None  # None leaves the threads to TensorFlow and the user
        own_config = copy_config(config)
        gpu.configure_devices(own_config)
        self.has_gpu = own_config.device_count.get("GPU", 1) > 0
        if not target and not self.has_gpu and not threads.has_user_settings(own_config):
            may_clone = self._should_optimize() or self._optimizer.optimizes_small_calls
            self._policy = (
                ThreadPolicy.INTER_OP if may_clone and not graph.finalized else ThreadPolicy.INTRA_OP
            )
            threads.configure_pools(own_config, self._policy)
        super().__init__(target, graph, own_config)

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        if options is not None or run_metadata is not None or type(feed_dict) is not dict:
            return super().run(fetches, feed_dict, options, run_metadata)
        fetch_list = fetches if type(fetches) is list else [fetches]
        shapes = [value.shape if type(value) is np.ndarray else type(value) for value in feed_dict.values()]
        key = (len(fetch_list), *map(id, fetch_list), *map(id, feed_dict), *shapes)
        call, graph = self._validated_calls.get(key), self._graph
        if call and all(map(graph.is_feedable, call.feeds)) and all(map(graph.is_fetchable, fetch_list)):
            values = iter(call.execute(list(map(np.asarray, feed_dict.values(), call.dtypes))))
            results = [None if isinstance(fetch, tf.Operation) else next(values) for fetch in fetch_list]
            return results if fetch_list is fetches else results[0]
        results = super().run(fetches, feed_dict)
        self._remember_call(key, list(fetch_list), list(feed_dict), shapes)
        return results

    def make_callable(self, fetches: Any, feed_list: Any = None, accept_options: bool = False) -> Callable:
        """TensorFlow's own bypasses `run` when there are no feeds."""
        super().make_callable(fetches, feed_list, accept_options)  # validates the arguments

        def run_callable(*values: Any, **options: Any) -> Any:
            return self.run(fetches, dict(zip(feed_list or (), values, strict=False)), **options)

        return run_callable

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> Any:
        """A partial run always uses the original ops."""
        if op_name := onednn.find_faulty_op(self.graph, self.graph.get_operations(), self.has_gpu):
            raise onednn.create_error(op_name)
        return super().partial_run_setup(fetches, feeds)

    def close(self) -> None:
        self._validated_calls, self._executors, self._callables = {}, {}, {}
        super().close()

    def _should_optimize(self) -> bool:
        is_enabled = self._optimizer.is_enabled
        return self.optimize_by_default if is_enabled is None else is_enabled

    def plan_call(self, call: Call, feed_shapes: tuple[Shape, ...], optimize: bool = True) -> CallPlan:
        """How the call runs. The first time, this may add its clone to the graph."""
        optimize = optimize and not self._target and self._should_optimize()
        return self._optimizer.plan_call(self.graph, call, feed_shapes, optimize, self.has_gpu)

    def _remember_call(self, key: tuple, fetches: list[Any], feeds: list[Any], shapes: list[Any]) -> None:
        targets = [fetch for fetch in fetches if isinstance(fetch, tf.Operation)]
        tensors = [fetch for fetch in fetches if not isinstance(fetch, tf.Operation)]
        feed_shapes = tuple(() if shape is float else shape for shape in shapes)
        if all(isinstance(tensor, tf.Tensor) for tensor in tensors + feeds):
            if execute := self._executors.get((_name_call(tensors, targets, feeds), feed_shapes)):
                dtypes = [feed.dtype.as_numpy_dtype for feed in feeds]
                self._validated_calls[key] = ValidatedCall(fetches, feeds, dtypes, execute)

    def _do_run(
        self,
        handle: Any,
        targets: list[Any],
        fetches: list[Any],
        feed_dict: dict,
        options: Any,
        run_metadata: Any,
    ) -> list[np.ndarray]:
        """`tf.Session.run` calls this with flat, validated arguments."""
        feeds, values = [reference.deref() for reference in feed_dict], list(feed_dict.values())
        call, feed_shapes = _name_call(fetches, targets, feeds), tuple(value.shape for value in values)
        has_handles = any(tensor.dtype in (tf.resource, tf.variant) for tensor in (*fetches, *feeds))
        if not has_handles and handle is None and options is None and run_metadata is None:
            execute = self._executors.get((call, feed_shapes)) or self._create_executor(call, feed_shapes)
            return execute(values)
        if handle is None and (clone := self.plan_call(call, feed_shapes).clone):
            fetches, targets, feeds = (list(map(self.graph.as_graph_element, names)) for names in clone.call)
            feed_dict = dict(zip([feed.ref() for feed in feeds], values + clone.constant_feeds, strict=True))
        return super()._do_run(handle, targets, fetches, feed_dict, options, run_metadata)

    def _make_callable_from_options(self, options: CallableOptions) -> Callable:
        """tf-keras trains through this method. It gets no replaced layers."""
        elements = (
            [self.graph.as_graph_element(name) for name in names]
            for names in (options.fetch, options.target, options.feed)
        )
        plan = self.plan_call(_name_call(*elements), (), optimize=False)
        if plan.clone:
            options.fetch[:], options.target[:] = plan.clone.call.fetches, plan.clone.call.targets
        if self._policy:
            options.run_options.MergeFrom(threads.get_run_options(plan, self._policy))
        return super()._make_callable_from_options(options)

    def _create_executor(self, call: Call, feed_shapes: tuple[Shape, ...]) -> Executor:
        plan = self.plan_call(call, feed_shapes)
        fetches, targets, feeds = plan.clone.call if plan.clone else call
        constant_feeds = plan.clone.constant_feeds if plan.clone else []
        original_names = plan.clone.original_names if plan.clone else {}
        run_options = self._policy and threads.get_run_options(plan, self._policy)
        options = CallableOptions(fetch=fetches, target=targets, feed=feeds, run_options=run_options)
        if (key := options.SerializeToString()) not in self._callables:
            self._callables[key] = self._do_call(super()._make_callable_from_options, options)
        run_callable = self._callables[key]

        def execute(values: Sequence[np.ndarray]) -> list[np.ndarray]:
            try:
                results = run_callable(*values, *constant_feeds)
            except tf.errors.OpError as error:
                return self._do_call(_raise_with_original_names, error, original_names)  # sets `error.op`
            # Copied, because an array may share its memory with a variable or a feed.
            return [result.copy() if type(result) is np.ndarray else result for result in results]

        if plan.is_final:
            self._executors[call, feed_shapes] = execute
        return execute


class InteractiveSession(tf.InteractiveSession, Session):
    """A `tf.InteractiveSession`, the default for `.eval()` and `.run()`, that is also our `Session`."""

    def __init__(self, target: str = "", graph: tf.Graph = None, config: tf.ConfigProto = None) -> None:
        super().__init__(target, graph, copy_config(config))


def copy_config(config: tf.ConfigProto | None) -> tf.ConfigProto:
    """As in `tf.Session`, the default has the settings of `tf.config`."""
    gpu.get_capabilities()  # it may hide a GPU
    return tf.ConfigProto.FromString((config or context.context().config).SerializeToString())


def _raise_with_original_names(error: tf.errors.OpError, original_names: dict[str, str]) -> NoReturn:
    message = re.sub(r"[\w./-]+", lambda word: original_names.get(word[0], word[0]), error.message)
    raise type(error)(None, None, message) from None


def _name_call(
    fetches: Sequence[tf.Tensor], targets: Sequence[tf.Operation], feeds: Sequence[tf.Tensor]
) -> Call:
    return Call(*(tuple(element.name for element in elements) for elements in (fetches, targets, feeds)))
