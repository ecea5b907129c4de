import numpy as np
import pytest
from scipy import sparse

from poisonlp.markov.synthetic import random_model
from poisonlp.resolvent import Resolvent


def test_a_lone_reward_among_scattered_states_needs_no_factorisation(monkeypatch):
    following = 0.9 * random_model(1, 3_000, (1,), 5, 1)[0].transitions[:, :3_000]
    rewards = np.eye(1, 3_000)[0]
    monkeypatch.setattr("scipy.sparse.linalg.splu", None)
    values = Resolvent().solve(following, rewards)
    assert values == pytest.approx(rewards + following @ values, abs=1e-7)


@pytest.mark.parametrize("change", [0, 0.01, 1])
def test_an_earlier_factor_never_spoils_the_answer(change):
    random, resolvent = np.random.default_rng(0), Resolvent()
    forward, backward = (0.95 * sparse.eye_array(500, k=step, format="csr") for step in (1, -1))
    for following in (forward, (1 - change) * forward + change * backward):
        rewards = random.normal(size=500)
        expected = np.linalg.solve(np.eye(500) - following.toarray(), rewards)
        assert resolvent.solve(following, rewards) == pytest.approx(expected, abs=1e-6)
