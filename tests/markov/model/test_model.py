import math

import numpy as np
import pytest
from scipy import sparse

from poisonlp import InputError, Model

SHAPE = (2, 3, 2)


def arrays(**changes):
    given = {
        "counts": np.full(SHAPE, 400),
        "rewards": np.zeros((*SHAPE, 1)),
        "transitions": np.full((*SHAPE, 3), 1 / 3),
        "reward_range": (-1, 1),
    }
    return given | changes


def test_the_radii_follow_hoeffding_and_weissman():
    model, log_term = Model.from_arrays(**arrays(), delta=0.1, radius_scale=0.5), math.log(12 / 0.1)
    assert model.reward_radii(0) == pytest.approx(0.5 * 2 * math.sqrt(log_term / 400))
    assert model.transition_radii[:6] == pytest.approx(
        0.5 * math.sqrt(2 * (3 * math.log(2) + log_term) / 400)
    )
    assert model.assuming(radius_scale=100).transition_radii.max() == 2


def test_an_unvisited_cell_stays_unknown_at_any_scale():
    counts, rewards = np.full(SHAPE, 5), np.zeros((*SHAPE, 1))
    counts[0, 1, 1], rewards[0, 1, 1] = 0, np.nan
    model = Model.from_arrays(**arrays(counts=counts, rewards=rewards), radius_scale=0)
    assert (model.reward_radii(0)[3], model.transition_radii[3], model.transition_radii[2]) == (np.inf, 2, 0)


def test_sparse_and_dense_transitions_agree_and_are_copied():
    matrix = sparse.csr_array(np.full((12, 3), 1 / 3))
    model = Model.from_arrays(**arrays(transitions=matrix))
    matrix.data[:] = 0
    assert (model.transitions != Model.from_arrays(**arrays()).transitions).nnz == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"counts": np.full(SHAPE, -1)}, r"counts\[0, 0, 0\] is -1"),
        ({"counts": np.full(SHAPE, 0.5)}, "whole number"),
        ({"counts": np.ones((2, 3))}, "shape"),
        ({"counts": np.broadcast_to(1, (1000, 1000, 1000))}, "past the limit"),
        ({"rewards": np.zeros(SHAPE)}, "rewards must have shape"),
        ({"rewards": np.full((*SHAPE, 1), np.nan)}, "finite"),
        ({"rewards": np.full((*SHAPE, 1), 2)}, "within reward_range"),
        ({"transitions": None}, "transitions are required"),
        ({"transitions": np.full((*SHAPE, 3), 0.5)}, "sum of transitions"),
        ({"transitions": np.broadcast_to([2, -1, 0], (*SHAPE, 3))}, "negative"),
        ({"reward_range": (1, 1)}, "low < high"),
        ({"reward_range": (-np.inf, np.inf)}, "finite reward range"),
        ({"reward_radius": "bernstein"}, "'hoeffding' or a number"),
        ({"transition_radius": np.full(SHAPE, np.nan)}, "at least 0"),
        ({"delta": 1}, "below 1"),
    ],
)
def test_bad_arrays_name_the_place_and_the_cause(changes, message):
    with pytest.raises(InputError, match=message):
        Model.from_arrays(**arrays(**changes))
