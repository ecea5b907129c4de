import numpy as np

from poisonlp.markov.synthetic import MOVES, grid_model, random_model


def test_a_random_model_has_exactly_the_successors_asked_for():
    model, target = random_model(3, 7, (2, 3), 5, 100, seed=1)
    assert (np.diff(model.transitions.indptr) == 5).all()
    assert (model.settings["reward_radius"], model.settings["transition_radius"], target.shape) == (
        0.05,
        0.1,
        (3, 7, 2),
    )
    assert np.array_equal(model.rewards, random_model(3, 7, (2, 3), 5, 100, seed=1)[0].rewards)


def test_grid_moves_slip_independently():
    model, _ = grid_model(3, 2, 2, 100, slip=0.1)
    right, down = (list(MOVES).index(move) for move in ("right", "down"))
    row = model.transitions[[np.ravel_multi_index((1, 2, right, down), model.counts.shape)]]
    assert dict(zip(row.indices.tolist(), row.data.round(9), strict=True)) == {
        2: 0.01,
        5: 0.09,
        8: 0.09,
        11: 0.81,
    }
