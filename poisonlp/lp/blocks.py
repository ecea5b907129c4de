"""Cholesky factorisation of a block-tridiagonal matrix, by LAPACK, without the GIL.

Row i stores its lower triangle from the start of the previous block on. Fortran reads a block's rows as
one panel, whose top is the transposed coupling and whose bottom is the block's upper triangle.
"""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import kernel
from poisonlp.lp.watch import Watch


def _routine(library: str, name: str, arguments: int) -> Any:
    # A named symbol, unlike a pointer, lets the compiled caller be cached.
    add_symbol(f"poisonlp_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(f"poisonlp_{name}", types.void(*[types.voidptr] * arguments))


_dpotrf, _dtrsm, _dsyrk = (
    _routine("lapack", "dpotrf", 5),
    _routine("blas", "dtrsm", 11),
    _routine("blas", "dsyrk", 10),
)
_LETTERS = np.frombuffer(b"LUTN", np.uint8).copy()


# LAPACK cannot be interrupted, so about this many operations run between two looks at the clock.
_FLOPS_PER_CALL = 1e9


def dense_flops(blocks: Ints) -> float:
    sizes = np.diff(blocks).astype(float)
    return float((sizes**3).sum() / 3 + (sizes[1:] * sizes[:-1] * (sizes[1:] + sizes[:-1])).sum())


class DenseSystem:
    """Entry (i, j) is matrix[offsets[i] + j]."""

    def __init__(self, blocks: Ints, watch: Watch) -> None:
        sizes, first = np.diff(blocks), np.append(0, blocks[:-2])
        lengths = np.repeat(blocks[1:] - first, sizes)
        self.offsets, self.matrix = (
            lengths.cumsum() - lengths - np.repeat(first, sizes),
            np.empty(lengths.sum()),
        )
        self.blocks, self.watch = blocks, watch
        self.batch = int(_FLOPS_PER_CALL * len(sizes) / (dense_flops(blocks) + 1)) + 1

    def factorise(self, shift: float) -> bool:
        """`shift` is added to the diagonal, relatively."""
        count = len(self.blocks) - 1
        return all(
            not self.watch.expired
            and _factorise(
                self.matrix, self.offsets, self.blocks, first, min(first + self.batch, count), shift
            )
            for first in range(0, count, self.batch)
        )

    def solve(self, vector: Floats, energy: float, imbalance: float) -> None:
        """Overwrite the vector with the solution, which meets any tolerance."""
        _substitute(self.matrix, self.offsets, self.blocks, vector)


@kernel
def _factorise(matrix: Floats, offsets: Ints, blocks: Ints, first: int, last: int, shift: float) -> bool:
    while first < last and _factorise_block(matrix, offsets, blocks, first, shift):
        first += 1
    return first == last


@kernel
def _factorise_block(matrix: Floats, offsets: Ints, blocks: Ints, block: int, shift: float) -> bool:
    before, first, last = blocks[max(block - 1, 0)], blocks[block], blocks[block + 1]
    if first == last:
        return True
    for i in range(first, last):
        matrix[offsets[i] + i] *= 1 + shift
    letters, scalars = _LETTERS.copy(), np.array([1.0, -1.0])
    numbers = np.array(
        [last - first, first - before, last - before, first - blocks[max(block - 2, 0)], 0], np.int32
    )
    left, upper, transposed, plain = (
        letters.ctypes,
        letters[1:].ctypes,
        letters[2:].ctypes,
        letters[3:].ctypes,
    )
    size, coupled, stride, stride_before = (
        numbers.ctypes,
        numbers[1:].ctypes,
        numbers[2:].ctypes,
        numbers[3:].ctypes,
    )
    one, minus_one, diagonal = scalars.ctypes, scalars[1:].ctypes, matrix[offsets[first] + first :].ctypes
    if first > before:
        previous, coupling = (
            matrix[offsets[before] + before :].ctypes,
            matrix[offsets[first] + before :].ctypes,
        )
        _dtrsm(left, upper, transposed, plain, coupled, size, one, previous, stride_before, coupling, stride)
        _dsyrk(upper, transposed, size, coupled, minus_one, coupling, stride, one, diagonal, stride)
    _dpotrf(upper, size, diagonal, stride, numbers[4:].ctypes)
    # Reading all three arrays here keeps them alive through the calls.
    return numbers[4] == 0 and letters[0] > 0 and scalars[0] > 0


@kernel
def _substitute(matrix: Floats, offsets: Ints, blocks: Ints, vector: Floats) -> None:
    for block in range(len(blocks) - 1):
        before = blocks[max(block - 1, 0)]
        known = vector[before:]
        for i in range(blocks[block], blocks[block + 1]):
            line, total = matrix[offsets[i] + before : offsets[i] + i], 0.0
            for j in range(len(line)):
                total += line[j] * known[j]
            vector[i] = (vector[i] - total) / matrix[offsets[i] + i]
    for block in range(len(blocks) - 2, -1, -1):
        before = blocks[max(block - 1, 0)]
        unknown = vector[before:]
        for i in range(blocks[block + 1] - 1, blocks[block] - 1, -1):
            line = matrix[offsets[i] + before : offsets[i] + i]
            value = vector[i] = vector[i] / matrix[offsets[i] + i]
            for j in range(len(line)):
                unknown[j] -= value * line[j]
