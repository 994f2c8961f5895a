"""Replacement layers, split into independent ops that fit in a core's cache and run in parallel.

Feature maps are HWNC here: [height, width, batch, channel].
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tf1_mnist.import_tf import tf
from tf1_mnist.rewrite import dft, matching

TILE_ROWS = 4  # even, so that no pooling window spans two tiles
MAX_BLOCKS = 16
BATCH_PART_SIZE, MAX_BATCH_PARTS = 256, 4
NHWC_TO_HWNC, HWNC_TO_NHWC = [1, 2, 0, 3], [2, 0, 1, 3]


class RowTiles(NamedTuple):
    """Feature maps, split along the height."""

    tensors: list[tf.Tensor]  # each [pixels * batch, channel]
    row_counts: list[int]
    width: int
    channels: int

    def map(self, function: Callable[[tf.Tensor], tf.Tensor]) -> "RowTiles":
        return self._replace(tensors=[function(tensor) for tensor in self.tensors])

    def pool_2x2(self, pool: Callable[..., tf.Tensor]) -> "RowTiles":
        """`pool` sees each pair of rows as an image, and batch * channel as its channels."""
        tensors = []
        for tensor, row_count in zip(self.tensors, self.row_counts, strict=True):
            pooled = pool(tf.reshape(tensor, [row_count // 2, 2, self.width, -1]), 2, 2, "VALID")
            tensors.append(tf.reshape(pooled, [-1, self.channels]))
        return RowTiles(tensors, [count // 2 for count in self.row_counts], self.width // 2, self.channels)

    def concatenate(self) -> tf.Tensor:
        return tf.reshape(tf.concat(self.tensors, 0), [sum(self.row_counts), self.width, -1, self.channels])


ConvFunction = Callable[[tf.Tensor, tf.Tensor, tf.Operation], RowTiles]


def split_batch(x: tf.Tensor) -> list[tf.Tensor]:
    """A large batch's tensors would exceed what the allocator reuses from step to step."""
    batch_size = x.shape.as_list()[2]
    part_count = min(MAX_BATCH_PARTS, batch_size // BATCH_PART_SIZE)
    return (
        tf.split(x, list(map(len, np.array_split(range(batch_size), part_count))), 2)
        if part_count > 1
        else [x]
    )


def conv2d_dft(x: tf.Tensor, kernel: tf.Tensor, conv: tf.Operation) -> RowTiles:
    _, size_out, _, channels = conv.outputs[0].shape.as_list()
    output = dft.conv2d_dft(x, kernel, x.shape.as_list()[0], size_out)
    return RowTiles([tf.reshape(output, [-1, channels])], [size_out], size_out, channels)


def conv2d_im2col(x: tf.Tensor, kernel: tf.Tensor, conv: tf.Operation) -> RowTiles:
    """For an input with one channel."""
    _, *size_out, channels = conv.outputs[0].shape.as_list()
    size, kernel_size, strides = (
        x.shape.as_list()[:2],
        kernel.shape.as_list()[:2],
        conv.get_attr("strides")[1:3],
    )
    padding = np.maximum(0, (np.array(size_out) - 1) * strides + kernel_size - size)  # 0 for VALID
    padded = tf.pad(x, [*([total // 2, total - total // 2] for total in padding), [0, 0], [0, 0]])
    indices = np.arange(np.prod(size + padding)).reshape(size + padding)
    windows = np.lib.stride_tricks.sliding_window_view(indices, kernel_size)[:: strides[0], :: strides[1]]
    pixels, weights = tf.reshape(padded, [indices.size, -1]), tf.reshape(kernel, [-1, channels])
    tiles = np.split(windows, range(TILE_ROWS, size_out[0], TILE_ROWS))
    tensors = []
    for tile in tiles:
        tile_indices = tile.reshape(-1, np.prod(kernel_size)).T  # [kernel element, pixel]
        columns = tf.reshape(tf.gather(pixels, tile_indices), [len(tile_indices), -1])
        tensors.append(tf.matmul(columns, weights, transpose_a=True))
    return RowTiles(tensors, list(map(len, tiles)), size_out[1], channels)


def apply_stages(tiles: RowTiles, stages: list[tf.Operation], bias: tf.Tensor | None) -> tf.Tensor:
    """Apply a layer's bias, activations and pooling to each tile."""
    if stages and stages[-1].type == "MaxPool":
        # It commutes with the monotonic stages before it, which then process a quarter of the values.
        stages = [stages[-1], *stages[:-1]]
    for stage in stages:
        if stage.type in matching.POOL_TYPES:
            tiles = tiles.pool_2x2(tf.nn.max_pool if stage.type == "MaxPool" else tf.nn.avg_pool)
        elif stage.type in matching.BIAS_TYPES:
            tiles = tiles.map(lambda tile: tf.nn.bias_add(tile, tf.reshape(bias, [-1])))
        else:
            attributes = matching.get_public_attributes(stage)
            ops = [stage.graph.create_op(stage.type, [tile], attrs=attributes) for tile in tiles.tensors]
            tiles = tiles._replace(tensors=[op.outputs[0] for op in ops])
    return tiles.concatenate()


def transpose_layout(tensor: tf.Tensor, permutation: list[int]) -> tf.Tensor:
    """Between two replaced layers, the two transposes cancel."""
    if tensor.op.type == "Transpose":
        if np.array_equal(tf.get_static_value(tensor.op.inputs[1]), np.argsort(permutation)):
            return tensor.op.inputs[0]
    return tf.transpose(tensor, permutation)


def matmul_in_halves(x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.add_n(list(map(tf.matmul, tf.split(x, 2, axis=1), tf.split(weights, 2))))


def matmul_in_blocks(x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """For large `weights`. Two batched matmuls are faster than a plain one for each block of rows."""
    block_count = choose_block_count(weights)
    block_rows = weights.shape.as_list()[0] // block_count
    columns = tf.transpose(tf.reshape(x, [-1, block_count, block_rows]), [1, 0, 2])
    blocks = tf.reshape(weights, [block_count, block_rows, -1])
    products = map(tf.matmul, tf.split(columns, 2), tf.split(blocks, 2))
    return tf.add_n([tf.reduce_sum(product, 0) for product in products])


def matmul_input_gradient(gradient: tf.Tensor, weights: tf.Tensor, block_count: int) -> tf.Tensor:
    blocks = tf.split(weights, block_count)  # splitting the first axis copies nothing
    return tf.concat([tf.matmul(gradient, block, transpose_b=True) for block in blocks], axis=1)


def matmul_weight_gradient(x: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.matmul(half, gradient, transpose_a=True) for half in tf.split(x, 2, axis=1)], axis=0)


def choose_block_count(weights: tf.Tensor) -> int:
    """An even count. Blocks with a multiple of 16 rows are preferred, because they stay aligned."""
    row_count = weights.shape.as_list()[0]
    counts = [count for count in range(2, MAX_BLOCKS + 1, 2) if row_count % count == 0]
    return max(counts, key=lambda count: (row_count // count % 16 == 0, count))
