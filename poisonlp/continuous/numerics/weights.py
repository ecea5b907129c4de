"""Rosen's weights: a positive factor on each player's rows that makes a matrix monotone.

Multiplying a utility by a positive number changes no best response, so monotonicity must not depend on it.
The search here only proposes weights. The weighted matrix's own test decides.
"""

from collections.abc import Iterator

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.numerics.matrices import DENSE_SIZE, Matrix, RankOne
from poisonlp.continuous.tolerances import POLISHED

MOST_BALANCING_STEPS = 300
LOG_RANGE = 100.0  # weights stay within e^±100, so that weighted numbers fit in a float


def monotone_weights(matrix: Matrix, owner: Ints) -> tuple[Floats | None, int]:
    """Weights, one a coordinate and at most 1 (None for all ones), and the weighted matrix's definiteness."""
    weights, best = None, matrix.definiteness()
    if best == 1 or (matrix.diagonal < 0).any() or matrix.is_symmetric():
        return weights, best
    for logs in _proposals(matrix, owner):
        tried = np.exp(logs - logs.max())[owner]
        if (definiteness := matrix.weighted(tried).definiteness()) > best:
            weights, best = tried, definiteness
        if best == 1:
            break
    return weights, best


def _proposals(matrix: Matrix, owner: Ints) -> Iterator[Floats]:
    logs = _balancing(matrix, owner)
    yield logs
    if matrix.size <= DENSE_SIZE:
        yield _steepest(matrix, owner, logs)


def _balancing(matrix: Matrix, owner: Ints) -> Floats:
    """Osborne's iteration: the log weights under which each player feels the others as much as they it."""
    if isinstance(matrix, RankOne):
        tiny = np.exp(-LOG_RANGE)
        return np.log(np.abs(matrix.row) + tiny) - np.log(np.abs(matrix.column) + tiny)
    balanced = matrix.balanced()
    cross = balanced.entries - balanced.masked(owner).entries
    squares = cross * cross
    logs = np.zeros(owner[-1] + 1)
    for _ in range(MOST_BALANCING_STEPS):
        weights = np.exp(logs)[owner]
        feels = np.bincount(owner, weights * (squares @ (1 / weights)))
        felt = np.bincount(owner, (squares.T @ weights) / weights)
        # An effect that runs one way only is weakened until it no longer matters.
        floor = np.where((feels > 0) & (felt > 0), 0.0, 1e-3)
        step = np.log((felt + floor) / (feels + floor)) / 3
        logs = np.clip(logs + step, -LOG_RANGE, LOG_RANGE)
        if np.abs(step).max() < POLISHED:
            break
    return logs


def _steepest(matrix: Matrix, owner: Ints, logs: Floats) -> Floats:
    """Raise the least eigenvalue. It is quasi-concave in the weights, so a local peak is the highest."""
    from scipy.optimize import minimize

    balanced = matrix.balanced().toarray()

    def spectrum(logs: Floats) -> tuple[Floats, Floats, Floats]:
        root = np.exp(logs / 2)[owner]
        similar = root[:, None] * balanced / root
        values, vectors = np.linalg.eigh((similar + similar.T) / 2)
        return similar, values, vectors

    def softened(logs: Floats, sharpness: float) -> tuple[float, Floats]:
        """Minus a smooth minimum of the eigenvalues, and its gradient."""
        similar, values, vectors = spectrum(logs)
        shares = np.exp(sharpness * (values[0] - values))
        effect = similar * ((vectors * shares / shares.sum()) @ vectors.T)
        slope = np.bincount(owner, effect.sum(axis=1) - effect.sum(axis=0)) / 2
        return np.log(shares.sum()) / sharpness - values[0], -slope

    for sharpness in (1e1, 1e2, 1e3, 1e5):
        limits = np.column_stack([logs - 10, logs + 10])
        logs = minimize(softened, logs, (sharpness,), jac=True, bounds=limits, options={"maxfun": 40}).x
        least = spectrum(logs)[1][0]
        # The smooth minimum lies within log(size)/sharpness of the true one, so more would not help.
        if least > 1 / sharpness or least < -np.log(matrix.size) / sharpness:
            break
    return logs
