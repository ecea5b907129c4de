import numpy as np
import pytest
from scipy import sparse

from poisonlp.continuous.numerics.matrices import as_matrix
from poisonlp.continuous.numerics.weights import monotone_weights
from tests.continuous.oracles import random_matrix


@pytest.mark.parametrize(("size", "skew"), [(3, 0), (6, 5), (40, 2), (600, 0)])
def test_weights_undo_any_rescaling_of_the_utilities(size, skew):
    random = np.random.default_rng(size)
    ring = sparse.diags_array([0.4, 1, 0.3], offsets=[-1, 0, 1], shape=(size, size))
    matrix = sparse.diags_array(10 ** random.uniform(-5, 5, size)) @ (
        ring if size > 400 else random_matrix(random, size, skew)
    )
    weights, definiteness = monotone_weights(as_matrix("matrix", matrix), np.arange(size))
    weighted = as_matrix("matrix", matrix).weighted(weights).balanced().toarray()
    assert (definiteness, np.linalg.eigvalsh(weighted + weighted.T)[0] > 0) == (1, True)


def test_no_weights_mend_a_game_with_two_equilibria():
    assert monotone_weights(as_matrix("matrix", [[1, 30], [0.3, 1]]), np.arange(2)) == (None, -1)
