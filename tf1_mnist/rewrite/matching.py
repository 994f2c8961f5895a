"""Match a convolution layer: Conv2D, then an optional bias, activation and 2x2 pooling, and their gradients.

It assumes a scratch graph: every op in it runs, and shapes are static wherever they can be inferred.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis

BIAS_TYPES = ("Add", "AddV2", "BiasAdd")
POOL_TYPES = ("MaxPool", "AvgPool")
MONOTONIC_ACTIVATIONS = (
    "Relu",
    "Relu6",
    "LeakyRelu",
    "Elu",
    "Selu",
    "Sigmoid",
    "Tanh",
    "Softplus",
    "Softsign",
)
CONV_ATTRIBUTES = ("strides", "padding", "dilations", "data_format")


@dataclass
class ConvLayer:
    chain: list[tf.Operation]  # the forward ops, starting with Conv2D
    # Forward tensors (input, kernel, bias), each with an op that computes its gradient.
    gradients: list[tuple[tf.Tensor, tf.Operation]] = field(default_factory=list)
    output_gradient: tf.Tensor | None = None
    backward_ops: set[tf.Operation] = field(default_factory=set)  # between output_gradient and `gradients`

    @property
    def output(self) -> tf.Tensor:
        return self.chain[-1].outputs[0]

    @property
    def inner_ops(self) -> set[tf.Operation]:
        """The ops whose values the replacement does not compute."""
        return {*self.chain[:-1], *self.backward_ops}


def match_conv_layer(conv: tf.Operation, roots: Collection[tf.Operation]) -> ConvLayer | None:
    """The longest layer whose gradient ops are the standard ones. None if an inner tensor is used outside."""
    chain = [conv]
    while stage := _find_next_stage(chain):
        chain.append(stage)
    for length in range(len(chain), 0, -1):
        layer = ConvLayer(chain[:length])
        if _match_gradients(layer):
            return layer if _is_self_contained(layer, roots) else None
    return None


def is_plain_float32(op: tf.Operation) -> bool:
    """NHWC float32 with static shapes, no control inputs and no explicit padding."""
    attributes = op.node_def.attr
    return (
        all(
            tensor.dtype == tf.float32 and tensor.shape.is_fully_defined()
            for tensor in (*op.inputs, *op.outputs)
        )
        and not op.control_inputs
        and ("data_format" not in attributes or attributes["data_format"].s == b"NHWC")
        and ("padding" not in attributes or attributes["padding"].s != b"EXPLICIT")
    )


def get_bias(add: tf.Operation, conv: tf.Operation) -> tf.Tensor:
    return add.inputs[1] if add.inputs[0] is conv.outputs[0] else add.inputs[0]


def _find_next_stage(chain: list[tf.Operation]) -> tf.Operation | None:
    previous = chain[-1]
    _, height, width, channels = previous.outputs[0].shape.as_list()
    if previous.type in POOL_TYPES:
        return None
    for op in sorted(previous.outputs[0].consumers(), key=lambda op: op.name):
        if analysis.is_gradient(op) or not is_plain_float32(op):
            continue
        if op.type in BIAS_TYPES and previous.type == "Conv2D":
            bias = get_bias(op, previous)
            if bias.shape.as_list() in ([channels], [1, channels], [1, 1, 1, channels]):
                return None if bias is previous.outputs[0] else op
        elif op.type in MONOTONIC_ACTIVATIONS:
            if op.type != "LeakyRelu" or op.get_attr("alpha") > 0:
                return op
        elif op.type in POOL_TYPES and op.get_attr("ksize") == op.get_attr("strides") == [1, 2, 2, 1]:
            if height % 2 == width % 2 == 0:
                return op
    return None


def _match_gradients(layer: ConvLayer) -> bool:
    """Walk from the convolution's gradient ops to the gradient of the layer's output."""
    conv = layer.chain[0]
    x, kernel = conv.inputs
    kernel_gradients = [op for op in x.consumers() if _is_conv_gradient(op, conv, "Conv2DBackpropFilter")]
    if not kernel_gradients:  # inference, or a frozen kernel, whose input gradient then stays as it is
        return True
    if len(kernel_gradients) > 1:
        return False
    gradient = kernel_gradients[0].inputs[2]
    layer.gradients.append((kernel, kernel_gradients[0]))
    for op in gradient.consumers():
        if _is_conv_gradient(op, conv, "Conv2DBackpropInput") and op.inputs[1] is kernel:
            layer.gradients.append((x, op))
    for stage in layer.chain[1:]:
        aliases = _skip_identities(gradient, layer)
        gradient = aliases[-1]
        if stage.type in BIAS_TYPES:
            consumers = [op for alias in aliases for op in alias.consumers()]
            layer.gradients += [(get_bias(stage, conv), op) for op in consumers if _is_bias_gradient(op)]
        elif (gradient := _match_stage_gradient(stage, gradient, layer.backward_ops)) is None:
            return False
    if len(gradient.consumers()) == 1:  # otherwise more than this layer needs the Identity
        gradient = _skip_identities(gradient, layer)[-1]
    layer.output_gradient = gradient
    return gradient.shape == layer.output.shape


def _skip_identities(gradient: tf.Tensor, layer: ConvLayer) -> list[tf.Tensor]:
    """`gradient`, and the equal tensors before it. `minimize` gates each gradient with an Identity."""
    aliases = [gradient]
    while aliases[-1].op.type == "Identity":
        layer.backward_ops.add(aliases[-1].op)
        aliases.append(aliases[-1].op.inputs[0])
    return aliases


def _is_conv_gradient(op: tf.Operation, conv: tf.Operation, op_type: str) -> bool:
    source = conv.inputs[0 if op_type == "Conv2DBackpropInput" else 1]
    return (
        op.type == op_type
        and op.outputs[0].shape == source.shape
        and all(op.get_attr(name) == conv.get_attr(name) for name in CONV_ATTRIBUTES)
    )


def _is_bias_gradient(op: tf.Operation) -> bool:
    if op.type == "Sum" and (axes := tf.get_static_value(op.inputs[1])) is not None:
        return axes.tolist() == [0, 1, 2]
    return op.type == "BiasAddGrad" and op.get_attr("data_format") == b"NHWC"


def _match_stage_gradient(
    stage: tf.Operation, input_gradient: tf.Tensor, matched_ops: set[tf.Operation]
) -> tf.Tensor | None:
    """The gradient of the stage's output, if `input_gradient` is computed from it in the standard way.

    The pattern comes from `tf.gradients`, because it differs between TensorFlow versions.
    """
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, stage.inputs[0].shape)
        y = graph.create_op(stage.type, [x], attrs=get_public_attributes(stage)).outputs[0]
        dy = tf.placeholder(tf.float32, y.shape)
        (dx,) = tf.gradients(y, x, dy)
    dy = dy.consumers()[0].outputs[0]  # tf.gradients wraps it in an Identity
    bindings = {x.name: stage.inputs[0], y.name: stage.outputs[0]}

    def matches(pattern: tf.Tensor, tensor: tf.Tensor) -> bool:
        if pattern is dy or pattern.name in bindings:
            return bindings.setdefault(pattern.name, tensor) is tensor
        if pattern.op.type == "Const":
            return str(tf.get_static_value(pattern)) == str(tf.get_static_value(tensor))
        matched_ops.add(tensor.op)
        return (
            pattern.op.type == tensor.op.type
            and get_public_attributes(pattern.op) == get_public_attributes(tensor.op)
            and all(map(matches, pattern.op.inputs, tensor.op.inputs))
        )

    return bindings.get(dy.name) if matches(dx, input_gradient) else None


def get_public_attributes(op: tf.Operation) -> dict[str, tf.AttrValue]:
    return {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}


def _is_self_contained(layer: ConvLayer, roots: Collection[tf.Operation]) -> bool:
    """Whether the rest of the call needs only the shapes of the inner tensors."""
    inner_ops = layer.inner_ops
    members = {*inner_ops, layer.chain[-1], *(op for _, op in layer.gradients)}
    consumers = {consumer for op in inner_ops for consumer in op.outputs[0].consumers()}
    for op in layer.output.graph.get_operations():
        if op in consumers and op not in members and op.type not in analysis.SHAPE_TYPES:
            return False
        if not inner_ops.isdisjoint(op.control_inputs) and not is_gate(op):
            return False
    return inner_ops.isdisjoint(roots)


def is_gate(op: tf.Operation) -> bool:
    """Whether `op` is a barrier that makes a variable's update wait for the gradients that read it."""
    return op.type == "NoOp" and analysis.is_gradient(op)
