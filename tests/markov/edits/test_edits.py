import numpy as np
import pytest
from scipy.optimize import brentq

import poisonlp
from poisonlp.markov.edits import spread as spreading
from tests.markov.oracle import rows_of, with_rows


def attack(seed, spread):
    random = np.random.default_rng(seed)
    rows, scale = int(random.choice([8, 60, 3000])), random.choice([1e-6, 1, 1e6])
    low, high = [(-1, 1), (-1, 1), (-1, np.inf), (-np.inf, np.inf)][seed % 4]
    frame = {
        "state": np.arange(rows) // 2 % 2,
        "action": np.arange(rows) % 2,
        "reward": random.uniform(-1, 1, rows).round(random.choice([0, 1, 9])) * scale,
    }
    model = poisonlp.read_log(frame).model(reward_range=(low * scale, high * scale), radius_scale=0)
    limits = [{}, {"max_change": 1.2 * scale}, {"locked_rows": random.random(rows) < 0.2}][seed % 3]
    result = poisonlp.solve(model, [0], margin=random.choice([0.1, 1, 2]) * scale, edits=spread, **limits)
    return result, scale


@pytest.mark.parametrize("spread", ["fewest", "even"])
def test_spreads_match_a_sort_of_each_cell(monkeypatch, spread):
    monkeypatch.setattr(spreading, "_CHUNK", 37)
    checked = 0
    for seed in range(120):
        result, scale = attack(seed, spread)
        if result.cost is None:
            continue
        problem, (cells, rewards) = result.problem, rows_of(result.problem.model)
        poisoned = poisonlp.poison(result)[:, 0]
        low, high = problem.goal.reward_range[0]
        assert low <= poisoned.min() <= poisoned.max() <= high
        for cell, shift in enumerate((result.mean_rewards - problem.model.rewards).ravel()):
            rows = cells == cell
            old, need = rewards[rows, 0], abs(shift) * rows.sum()
            moves = (poisoned[rows] - old) * (1 if shift > 0 else -1)
            rooms = np.minimum(
                high - old if shift > 0 else old - low, problem.options["max_change"] or 1e4 * scale
            )
            rooms = (
                rooms
                if problem.options["locked_rows"] is None
                else rooms * ~problem.options["locked_rows"][rows]
            )
            assert ((moves >= 0) & (moves <= rooms * (1 + 1e-12))).all()
            assert moves.sum() == pytest.approx(need, rel=1e-10, abs=1e-12 * scale)
            if need < 1e-12 * scale:
                continue
            checked += 1
            if spread == "fewest":
                fewest = np.searchsorted(np.sort(rooms)[::-1].cumsum(), need * (1 - 1e-11)) + 1
                assert np.count_nonzero(moves) == fewest
            elif rooms.sum() > need * (1 + 1e-9):
                level = brentq(
                    lambda x, r=rooms, n=need: np.minimum(r, x).sum() - n, 0, rooms.max(), xtol=1e-20
                )
                assert moves == pytest.approx(np.minimum(rooms, level), abs=1e-9 * scale)
    assert checked > 150


@pytest.mark.parametrize("options", [{}, {"edits": "even"}, {"max_change": 0.7}])
@pytest.mark.parametrize("bounds", [(-1, 1), (-np.inf, np.inf)])
def test_a_model_from_arrays_counts_as_equal_rows(options, bounds):
    frame = {"action": np.repeat([0, 1, 2], [7, 40, 13]), "reward": np.repeat([-0.5, 0.25, 0.5], [7, 40, 13])}
    model = poisonlp.read_log(frame).model(reward_range=bounds, radius_scale=0)
    counts = [
        poisonlp.solve(each, [0], margin=0.1, **options).edits for each in (model, with_rows(model, None))
    ]
    assert counts[0] == counts[1] > 0
