import numpy as np
import pytest

from poisonlp import Model, verify
from tests.markov.oracle import player_cost, random_program


@pytest.mark.parametrize("seed", range(300, 330))
def test_the_margin_is_what_the_oracle_finds_with_every_reward_locked(seed):
    model, target, options = random_program(seed)
    options = {name: options[name] for name in ("intervals", "concept", "future")}
    players = range(1 if options["concept"] == "zero-sum" else model.rewards.shape[-1])
    expected = min(player_cost(model, target, None, player, locked=True, **options) for player in players)
    assert verify(model, target, margin=0.1, **options).margin == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("short_by", "holds"), [(0, True), (1e-10, True), (1e-8, False)])
@pytest.mark.parametrize("reward_range", [(0, 1), (-1e12, 1e12)])
def test_the_tolerance_is_relative_to_the_rewards(reward_range, short_by, holds):
    rewards = np.reshape([0.7, 0.5 + short_by], (1, 1, 2, 1))
    model = Model.from_arrays(counts=[[[1, 1]]], rewards=rewards, reward_range=reward_range, radius_scale=0)
    verdict = verify(model, [0], margin=0.2)
    assert (verdict.holds, verdict.worst.rival.actions) == (holds, ("1",))
