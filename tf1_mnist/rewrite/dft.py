"""A convolution as small matmuls in the frequency domain, by the convolution theorem.

The DFT is a matmul with constant matrices, so `tf.gradients` supplies the backward pass.
"""

from typing import NamedTuple

import numpy as np

from tf1_mnist.import_tf import tf


class Branch(NamedTuple):
    """The constants for two rows of the height transform, which are independent of the other rows."""

    forward: np.ndarray  # [matmul_count, 2 * size]: transforms the width axis
    kernel: np.ndarray  # [matmul_count, 2 * kernel_size]: transforms the kernel's width axis
    inverse: np.ndarray  # [2 * size_out, matmul_count]


def count_macs(size: int, kernel_size: int, channels_in: int, channels_out: int, batch_size: int) -> int:
    """The approximate number of multiply-accumulate operations in `conv2d_dft`."""
    period = size + kernel_size // 2 + 1
    matmul_count = 3 * period**2 // 2
    transforms = (period * size**2 + matmul_count * 2 * size) * (channels_in + channels_out)
    return (
        matmul_count * channels_in * channels_out * (batch_size + 2 * kernel_size) + batch_size * transforms
    )


def conv2d_dft(feature_maps: tf.Tensor, W: tf.Tensor, size: int, size_out: int) -> tf.Tensor:
    """`tf.nn.conv2d` with stride 1, for a square kernel and square inputs of [size, size, batch, in].

    `size_out` implies the padding. The result is [size_out, size_out * batch * out].
    """
    kernel_size, _, channels_in, channels_out = W.shape.as_list()
    forward, kernel_forward, branches, inverse = _build_dft_matrices(size, kernel_size, size_out)
    spectra = tf.split(_transform(forward, feature_maps), len(branches))  # each [2, width * batch * in]
    kernel_spectra = tf.split(_transform(kernel_forward, W), len(branches))
    results = []
    # Each branch fits in one core's cache, and the session runs them in parallel.
    for rows, weights, branch in zip(spectra, kernel_spectra, branches, strict=True):
        matmul_count = len(branch.forward)
        inputs = tf.reshape(_transform(branch.forward, rows), [matmul_count, -1, channels_in])
        kernel = tf.reshape(_transform(branch.kernel, weights), [matmul_count, channels_in, channels_out])
        outputs = tf.matmul(inputs, kernel)  # [matmul_count, batch, out]
        results.append(tf.reshape(_transform(branch.inverse, outputs), [2, -1]))
    return _transform(inverse, tf.concat(results, 0))


def _transform(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    """Multiply the leading axes of `values` by a constant matrix."""
    return tf.matmul(matrix.astype(np.float32), tf.reshape(values, [matrix.shape[1], -1]))


def _build_dft_matrices(
    size: int, kernel_size: int, size_out: int
) -> tuple[np.ndarray, np.ndarray, list[Branch], np.ndarray]:
    """The height transforms of the input and of the kernel, the branches, and the inverse transform."""
    padding = size_out + kernel_size - 1 - size
    before = padding // 2  # TensorFlow puts an odd zero after the map
    half = (size + padding - before + 1) // 2
    period = 2 * half  # the convolution is circular, so the same zeros pad both edges
    frequencies = np.arange(period)[:, None]
    basis = np.exp(-2j * np.pi * frequencies * np.arange(size) / period)
    # TensorFlow computes a correlation, so kernel element k is at offset before - k.
    offset_basis = np.exp(-2j * np.pi * frequencies * (before - np.arange(kernel_size)) / period)

    # A real signal's frequencies above `half` mirror those below, so each kept one counts twice,
    # except for 0 and `half`, which are real and their own mirrors.
    multiplicity = np.array([1] + [2] * (half - 1) + [1])[:, None]
    low_basis, output_basis = basis[: half + 1], basis[:, :size_out]

    # The two real rows share a branch, and need only the lower frequencies along the width too.
    real = _apply_gauss_trick(low_basis, offset_basis[: half + 1], multiplicity * output_basis[: half + 1])
    kept = np.delete(np.arange(len(real.forward)), [1, 2, -2, -1])  # a real frequency needs 1 matmul
    matrices = real.forward[kept], real.kernel[kept], real.inverse[:, kept]
    real_branch = Branch(*(np.kron(np.eye(2), matrix) for matrix in matrices))
    # Every other row is complex: its real and its imaginary part make a branch.
    complex_branch = _apply_gauss_trick(
        *(np.hstack([matrix, 1j * matrix]) for matrix in (basis, offset_basis, 2 * output_basis))
    )

    def select_rows(matrix: np.ndarray) -> np.ndarray:
        complex_rows = [part for row in matrix[1:half] for part in (row.real, row.imag)]
        return np.array([matrix[0].real, matrix[half].real, *complex_rows])

    forward, branches = select_rows(basis), [real_branch, *[complex_branch] * (half - 1)]
    return forward, select_rows(offset_basis), branches, forward.T[:size_out] / period**2


def _apply_gauss_trick(forward: np.ndarray, kernel: np.ndarray, backward: np.ndarray) -> Branch:
    """Compute each complex multiplication with three real ones. The arguments are [frequencies, ...].

    (a + ib)(c + id) = (1 + i) (a + b)c + i a(d - c) - b(c + d)
    """

    def interleave(*parts: np.ndarray) -> np.ndarray:
        return np.stack(parts, axis=1).reshape(3 * len(forward), -1)

    a, b, c, d = forward.real, forward.imag, kernel.real, kernel.imag
    inverse = backward.conj()
    return Branch(
        interleave(a + b, a, b),
        interleave(c, d - c, c + d),
        interleave((1 + 1j) * inverse, 1j * inverse, -inverse).real.T,
    )
