"""The largest model that is accepted. Each limit is checked before anything of that size is allocated."""

import math

from poisonlp.errors import InputError

MAX_CELLS = 20_000_000
MAX_TRANSITIONS = 100_000_000
# Cells are known by their number on the grid, which must fit 64 bits.
MAX_GRID = 2**62


def describe_grid(shape: tuple[int, ...]) -> str:
    return f"{shape[0]:,} steps × {shape[1]:,} states × {' × '.join(map(str, shape[2:]))} actions"


def require_grid(shape: tuple[int, ...], limit: int = MAX_CELLS, hint: str = "") -> None:
    if math.prod(shape) > limit:
        raise InputError(
            f"{describe_grid(shape)} make {math.prod(shape):,} cells, past the limit of {limit:,}{hint}"
        )


def require_cells(count: float) -> None:
    if count > MAX_CELLS:
        raise InputError(f"the available actions make {count:,.0f} cells, past the limit of {MAX_CELLS:,}")


def require_transitions(count: int, hint: str = "") -> None:
    if count > MAX_TRANSITIONS:
        raise InputError(f"{count:,} distinct transitions are past the limit of {MAX_TRANSITIONS:,}{hint}")
