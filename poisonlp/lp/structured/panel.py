"""The dense Cholesky factorisation of one panel, with BLAS for the products.

Blocks are stored by rows, so Fortran reads them transposed, and takes their lower triangles as upper ones. It
takes every argument by address. A block may have single or double precision.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from poisonlp.arrays import Floats, Ints
from poisonlp.jit import inner_kernel, unsigned


def _routine(name: str, arguments: int) -> Any:
    # A named symbol, unlike a pointer, lets the compiled caller be cached.
    add_symbol(f"poisonlp_{name}", get_cython_function_address("scipy.linalg.cython_blas", name))
    return types.ExternalFunction(f"poisonlp_{name}", types.void(*[types.voidptr] * arguments))


_dgemm, _dsyrk = _routine("dgemm", 13), _routine("dsyrk", 10)
_sgemm, _ssyrk = _routine("sgemm", 13), _routine("ssyrk", 10)
_UPPER, _TRANSPOSED, _PLAIN = (np.array([ord(letter)], np.uint8) for letter in "UTN")
# Below this many operations, calling BLAS takes longer than plain loops.
_BLAS_FROM = 500
# Columns that plain loops factor together. It is a power of two.
_STRIP = 4


class Arguments(NamedTuple):
    """sizes: room for four 32-bit integers. The numbers have the precision of the blocks."""

    sizes: Ints
    zero: Floats
    one: Floats
    minus_one: Floats

    @classmethod
    def of(cls, precision: type) -> "Arguments":
        return cls(np.zeros(4, np.int32), *np.array([[0], [1], [-1]], precision))


@inner_kernel
def factor_panel(block: Floats, width: int, rows: int, arguments: Arguments) -> bool:
    """Overwrite the block with its factor, whose diagonal is stored as reciprocals. False if there is none.

    It is the recursion that halves the columns, written as a loop. LAPACK's triangular solve runs at a third
    of the speed of these products.
    """
    if width * width * rows < _BLAS_FROM:
        return _factor_strip(block, unsigned(width), unsigned(width), unsigned(rows))
    sizes = arguments.sizes
    for first in range(0, width, _STRIP):
        end = min(first + _STRIP, width)
        strip = block[first * width + first :]
        if not _factor_strip(strip, unsigned(end - first), unsigned(width), unsigned(rows - first)):
            return False
        if end < width:
            # The half that has just been finished is as wide as the lowest bit of its end.
            half = end & -end
            sizes[0] = min(half, width - end)
            sizes[1] = rows - end
            sizes[2] = half
            sizes[3] = width
            _subtract_product(block[end * width + end - half :], block[end * width + end :], arguments)
    return True


@inner_kernel
def _subtract_product(source: Floats, target: Floats, arguments: Arguments) -> None:
    """target -= source·source'. sizes: the target's columns and rows, the source's columns, the stride."""
    sizes, _, one, minus_one = arguments
    columns, rows, depth, stride = sizes.ctypes, sizes[1:].ctypes, sizes[2:].ctypes, sizes[3:].ctypes
    given = (
        _TRANSPOSED.ctypes, _PLAIN.ctypes, columns, rows, depth,
        minus_one.ctypes, source.ctypes, stride, source.ctypes, stride,
        one.ctypes, target.ctypes, stride,
    )  # fmt: skip
    if target.itemsize == 4:
        _sgemm(*given)
    else:
        _dgemm(*given)


@inner_kernel
def _factor_strip(strip: Floats, columns: int, stride: int, rows: int) -> bool:
    for i in range(columns):
        _solve_row(strip, i * stride, i, stride)
        pivot = strip[i * stride + i]
        for k in range(i):
            pivot -= strip[i * stride + k] ** 2
        if not pivot > 0:
            return False
        strip[i * stride + i] = 1 / np.sqrt(pivot)
    if columns == _STRIP:
        # With a constant count of columns, the compiler unrolls the loops over them.
        for i in range(columns, rows):
            _solve_row(strip, i * stride, unsigned(_STRIP), stride)
        return True
    for j in range(columns):
        for k in range(j):
            multiplier = strip[j * stride + k]
            for i in range(columns, rows):
                strip[i * stride + j] -= multiplier * strip[i * stride + k]
        multiplier = strip[j * stride + j]
        for i in range(columns, rows):
            strip[i * stride + j] *= multiplier
    return True


@inner_kernel
def _solve_row(strip: Floats, row: int, columns: int, stride: int) -> None:
    for j in range(columns):
        total = strip[row + j]
        for k in range(j):
            total -= strip[row + k] * strip[j * stride + k]
        strip[row + j] = total * strip[j * stride + j]


@inner_kernel
def find_update(below: Floats, width: int, height: int, update: Floats, arguments: Arguments) -> None:
    """The lower triangle of -below·below'."""
    if width > 1 and width * height**2 >= _BLAS_FROM:
        sizes, zero, _, minus_one = arguments
        sizes[0], sizes[1] = width, height
        columns, rows = sizes.ctypes, sizes[1:].ctypes
        given = (
            _UPPER.ctypes, _TRANSPOSED.ctypes, rows, columns,
            minus_one.ctypes, below.ctypes, columns, zero.ctypes, update.ctypes, rows,
        )  # fmt: skip
        if update.itemsize == 4:
            _ssyrk(*given)
        else:
            _dsyrk(*given)
        return
    one, stride = unsigned(1), unsigned(width)
    for i in range(unsigned(height)):
        line, row = i * unsigned(height), i * stride
        lead = -below[row]
        for j in range(i + one):
            update[line + j] = lead * below[j * stride]
        for k in range(one, stride):
            lead = below[row + k]
            for j in range(i + one):
                update[line + j] -= lead * below[j * stride + k]
