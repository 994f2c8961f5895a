"""The passes that put replacements into a call's scratch graph."""

from collections.abc import Collection
from typing import NamedTuple

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import analysis, cloning, dft, layers, matching, onednn
from tf1_mnist.rewrite.cloning import Rewrite


class Thresholds(NamedTuple):
    """When a replacement is faster than the original op."""

    min_parallel_macs: int = analysis.MIN_PARALLEL_MACS
    min_parallel_weights: int = 50_000
    min_block_weights: int = 1_000_000
    max_dft_cost: float = 1.0  # as a fraction of the direct convolution's MACs
    # Replacements run one op per core, which slows every large op that is not replaced.
    max_unreplaced_fraction: float = 0.05
    min_inference_macs: float = 5e9  # over all runs of a call: fewer would not repay building its clone


RESHAPING_TYPES = ("Identity", "Reshape", "Sum", "Tile", "BroadcastTo")  # no-ops if the shape stays the same
MAX_FEATURE_MAP_SIZE = 64  # the replacements' constants grow with it


def replace_layers(rewrite: Rewrite, thresholds: Thresholds) -> bool:
    """Replace convolution layers and large matmuls. Returns whether the result is worth running."""
    ops, roots = rewrite.original_ops, rewrite.roots
    if _needs_exact_pooling_ties(ops, roots):
        return False
    total_macs = sum(map(analysis.count_macs, ops))
    if total_macs < thresholds.min_parallel_macs:
        return True  # it runs in one thread, and gains only from static shapes
    conditional_ops = cloning.find_conditional_ops(ops)
    candidates = [op for op in ops if op.type in ("Conv2D", "MatMul") and op not in conditional_ops]
    candidates = list(filter(matching.is_plain_float32, candidates))
    covered_ops = _replace_conv_layers(rewrite, candidates, roots, thresholds)
    has_convolutions = bool(covered_ops)
    for op in candidates:
        if op.type == "MatMul" and _replace_matmul(rewrite, op, has_convolutions, thresholds):
            covered_ops.add(op)
    unreplaced_macs = sum(analysis.count_macs(op) for op in ops if op not in covered_ops)
    return bool(covered_ops) and unreplaced_macs <= thresholds.max_unreplaced_fraction * total_macs


def _needs_exact_pooling_ties(ops: list[tf.Operation], roots: Collection[tf.Operation]) -> bool:
    """Whether the call outputs a gradient, or uses the gradient of its images.

    On a flat background, rounding decides which pixel wins max pooling. That does not affect the
    gradients of weights, but it does affect those of images and activations.
    """
    gradients = analysis.find_descendants(ops, analysis.is_gradient)
    gradients -= analysis.find_descendants(ops, analysis.is_update)
    if not gradients.isdisjoint(roots):
        return True
    features = analysis.find_descendants(ops, lambda op: op.type in ("Conv2D", "MatMul"))
    first_kernels = {
        op.inputs[1].name for op in ops if op.type == "Conv2D" and op.inputs[0].op not in features
    }
    return any(
        op.type == "Conv2DBackpropInput" and op.inputs[1].name in first_kernels and op.outputs[0].consumers()
        for op in ops
    )


def _replace_conv_layers(
    rewrite: Rewrite, candidates: list[tf.Operation], roots: Collection[tf.Operation], thresholds: Thresholds
) -> set[tf.Operation]:
    """Returns the convolutions and gradient ops that were replaced."""
    matches = []
    for op in candidates:
        if op.type == "Conv2D" and (conv2d := _choose_conv_function(op, thresholds)):
            if layer := matching.match_conv_layer(op, roots):
                matches.append((layer, conv2d))
    # Forward passes first to last, then backward passes last to first, so that transposes can cancel.
    built = [_replace_forward(rewrite, layer, conv2d) for layer, conv2d in matches]
    covered_ops = set()
    for (layer, _), (inputs, output) in reversed(list(zip(matches, built, strict=True))):
        _replace_backward(rewrite, layer, inputs, output)
        rewrite.removed_ops |= layer.inner_ops
        covered_ops |= {layer.chain[0], *(op for _, op in layer.gradients)}
    return covered_ops


def _choose_conv_function(conv: tf.Operation, thresholds: Thresholds) -> layers.ConvFunction | None:
    batch_size, height, width, channels = conv.inputs[0].shape.as_list()
    kernel_height, kernel_width, channels_in, channels_out = conv.inputs[1].shape.as_list()
    is_grouped_or_dilated = channels != channels_in or set(conv.get_attr("dilations")) != {1}
    if is_grouped_or_dilated or max(height, width) > MAX_FEATURE_MAP_SIZE or not analysis.count_macs(conv):
        return None
    if channels == 1:
        return layers.conv2d_im2col
    if height == width and kernel_height == kernel_width and set(conv.get_attr("strides")) == {1}:
        dft_macs = dft.count_macs(height, kernel_height, channels, channels_out, batch_size)
        if dft_macs < thresholds.max_dft_cost * analysis.count_macs(conv):
            return layers.conv2d_dft
    return None


def _replace_forward(
    rewrite: Rewrite, layer: matching.ConvLayer, conv2d: layers.ConvFunction
) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
    """Returns the replacement's inputs, by the original inputs' names, and its HWNC output."""
    conv, *stages = layer.chain
    x, kernel = conv.inputs
    has_bias = stages and stages[0].type in matching.BIAS_TYPES
    bias = matching.get_bias(stages[0], conv) if has_bias else None
    with tf.name_scope(f"{conv.name}/replacement"):
        # The identities keep `tf.gradients` inside this layer when an input depends on another one.
        inputs = {tensor.name: tf.identity(tensor) for tensor in (kernel, bias) if tensor is not None}
        inputs[x.name] = tf.identity(layers.transpose_layout(rewrite.resolve_tensor(x), layers.NHWC_TO_HWNC))
        outputs = []
        for part in layers.split_batch(inputs[x.name]) if conv2d is layers.conv2d_dft else [inputs[x.name]]:
            tiles = conv2d(part, inputs[kernel.name], conv)
            outputs.append(layers.apply_stages(tiles, stages, None if bias is None else inputs[bias.name]))
        output = tf.concat(outputs, 2) if outputs[1:] else outputs[0]
        rewrite.replacements[layer.output.name] = tf.transpose(output, layers.HWNC_TO_NHWC)
    rewrite.replaced_names.append(conv.name)
    return inputs, output


def _replace_backward(
    rewrite: Rewrite, layer: matching.ConvLayer, inputs: dict[str, tf.Tensor], output: tf.Tensor
) -> None:
    if layer.output_gradient is None:
        return
    conv = layer.chain[0]
    with tf.name_scope(f"{conv.name}/replacement"):
        upstream = layers.transpose_layout(rewrite.resolve_tensor(layer.output_gradient), layers.NHWC_TO_HWNC)
        sources = list(inputs.values())
        gradients = dict(
            zip(inputs, tf.gradients(output, sources, upstream, stop_gradients=sources), strict=True)
        )
        for source, op in layer.gradients:
            gradient = tf.convert_to_tensor(gradients[source.name])
            if source is conv.inputs[0]:
                rewrite.replacements[op.outputs[0].name] = tf.transpose(gradient, layers.HWNC_TO_NHWC)
            else:
                rewrite.replacements[op.outputs[0].name] = tf.reshape(gradient, op.outputs[0].shape)


def _replace_matmul(
    rewrite: Rewrite, op: tf.Operation, has_convolutions: bool, thresholds: Thresholds
) -> bool:
    """Split one matmul by the rows of the weights. Returns whether it now suits one op per core."""
    a, b = op.inputs
    transpose_a, transpose_b = op.get_attr("transpose_a"), op.get_attr("transpose_b")
    row_count, column_count = (op.outputs[0] if transpose_a else b).shape.as_list()
    is_large = row_count * column_count >= thresholds.min_block_weights
    if (
        row_count * column_count < thresholds.min_parallel_weights
        or row_count % 2
        or (transpose_a and transpose_b)
    ):
        return False
    if is_large and (transpose_a or not has_convolutions):
        # Concatenating a large gradient costs too much, so the other cores need convolutions to work on.
        return has_convolutions
    with tf.name_scope(f"{op.name}/replacement"):
        if transpose_a:
            replacement = layers.matmul_weight_gradient(a, b)
        elif transpose_b:
            replacement = layers.matmul_input_gradient(a, b, layers.choose_block_count(b) if is_large else 2)
        else:
            replacement = layers.matmul_in_blocks(a, b) if is_large else layers.matmul_in_halves(a, b)
            rewrite.replaced_names.append(op.name)
    rewrite.replacements[op.outputs[0].name] = replacement
    return True


def replace_faulty_gradients(rewrite: Rewrite) -> None:
    if onednn.find_faulty_function_op(rewrite.scratch, rewrite.original_ops):
        raise cloning.NotCloneableError
    for op in filter(onednn.is_faulty_op, rewrite.original_ops):
        if op.outputs[0].name not in rewrite.replacements:
            if op.outputs[0].shape[:2].num_elements() != 1:  # the kernel size is not static
                raise cloning.NotCloneableError
            with tf.control_dependencies(op.control_inputs), tf.device(op.device):
                rewrite.replacements[op.outputs[0].name] = onednn.build_safe_gradient(op)


def replace_single_image_convs(rewrite: Rewrite) -> None:
    for op in rewrite.original_ops:
        if onednn.is_single_image_conv(op) and op not in rewrite.removed_ops:
            if op.outputs[0].name not in rewrite.replacements:
                with tf.control_dependencies(op.control_inputs), tf.device(op.device):
                    rewrite.replacements[op.outputs[0].name] = onednn.build_two_image_conv(op)


def remove_unused_gradients(rewrite: Rewrite) -> None:
    """`minimize` makes each gate wait for all of an op's gradients, even that of the images."""
    for gate in filter(matching.is_gate, rewrite.original_ops):
        for op in filter(analysis.is_gradient, gate.control_inputs):
            if len(op.outputs) == 1 and not op.outputs[0].consumers() and not op.op_def.is_stateful:
                rewrite.removed_ops.add(op)


def fold_shape_ops(rewrite: Rewrite) -> None:
    """Replace static shapes with constants, and bypass the ops that then change nothing.

    TensorFlow's optimizer does not know the fed shapes, and is off in an InteractiveSession.
    """
    conditional_ops = cloning.find_conditional_ops(rewrite.original_ops)
    for op in rewrite.sort_live_ops():
        if op in conditional_ops or not op.inputs or not op.inputs[0].shape.is_fully_defined():
            continue
        x = op.inputs[0]
        if op.type in analysis.SHAPE_TYPES:
            for tensor, shape in zip(op.inputs, op.outputs, strict=True):
                if tensor.shape.is_fully_defined():
                    rewrite.replacements[shape.name] = tf.constant(tensor.shape.as_list(), shape.dtype)
        elif op.type in RESHAPING_TYPES and not op.control_inputs and x.dtype == tf.float32:
            source = rewrite.resolve_tensor(x)
            if op.type == source.op.type == "Reshape" and not source.op.control_inputs:
                source = source.op.inputs[0]
            if op.outputs[0].shape == source.shape:
                rewrite.replacements[op.outputs[0].name] = source
            elif op.type == "Reshape" and source is not rewrite.resolve_tensor(x):
                rewrite.replacements[op.outputs[0].name] = tf.reshape(source, op.inputs[1])
