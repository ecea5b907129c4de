import runpy
from pathlib import Path

import numpy as np
import pytest

import poisonlp
from poisonlp import InputError, adapters
from tests.log_samples import statistics


def attack(source, **options):
    case = poisonlp.load(source, **options)
    return case, poisonlp.solve(case.model, case.target, **case.options)


def test_arrays_of_episodes_may_be_ragged_with_a_final_state():
    frame = adapters.from_episodes(
        states=[[[0, 1], [1, 1], [2, 2]], [[0, 1], [3, 3]]],
        actions=[[[0, 1], [1, 1]], [[0, 1]]],
        rewards=[[[1, 2], [3, 4]], [[3, 0]]],
        terminated=[False, True],
    )
    assert statistics(poisonlp.read_log(frame).model(reward_range=(0, 4))) == {
        (0, "0 1", "0", "1"): (2, [2, 1], {"1 1": 1, "END": 1}),
        (1, "1 1", "1", "1"): (1, [3, 4], {}),
    }
    stacked = adapters.from_episodes(
        states=np.zeros((5, 3)), actions=np.ones((5, 3)), rewards=np.ones((5, 3))
    )
    assert poisonlp.read_log(stacked).steps == 3
    with pytest.raises(InputError, match="same lengths"):
        adapters.from_episodes(actions=[[0, 1]], rewards=[[0]])


def test_gymnasium_transitions_match_the_environments_own_table():
    env = pytest.importorskip("gymnasium").make("FrozenLake-v1", desc=["SF", "HG"], is_slippery=False)
    frame = adapters.collect_gymnasium(env, 300, steps=4, seed=1)
    assert frame.equals(adapters.collect_gymnasium(env, 300, steps=4, seed=1))
    case, result = attack(frame, reward_range=(0, 1), discount=0.3, radius_scale=0, target=[0])
    found = statistics(case.model)
    assert len(found) == 8
    for (_, state, action), (_, [mean], moves) in found.items():
        [(_, following, reward, ended)] = env.unwrapped.P[int(state)][int(action)]
        assert (mean, set(moves)) == (reward, {"END" if ended else str(following)})
    assert result.status == "optimal"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_has_one_more_observation_and_integer_rewards(tmp_path, monkeypatch):
    minari, gymnasium = pytest.importorskip("minari"), pytest.importorskip("gymnasium")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    buffers = [
        EpisodeBuffer(
            id=number,
            observations=(np.array([0, 0, 1]), np.array([1, 1, 1])),
            actions=np.array([number % 2, number // 2]),
            rewards=[number % 2, 1],
            terminations=[False, True],
            truncations=[False, False],
        )
        for number in range(4)
    ]
    space = gymnasium.spaces.Discrete(2)
    spaces = {"observation_space": gymnasium.spaces.Tuple([space, space]), "action_space": space}
    minari.create_dataset_from_buffers("toy-v0", buffers, **spaces)
    options = {"reward_range": (0, 1), "radius_scale": 0, "target": [0], "margin": 0.25}
    case, result = attack(adapters.from_minari(minari.load_dataset("toy-v0")), **options)
    assert (case.model.labels.states, result.cost) == (("0 1",), pytest.approx(2 * 1.25 + 2 * 0.25))
    assert attack(case.log.poisoned(result), **options)[1].cost == 0


def test_pettingzoo_with_a_state_callback():
    rps = pytest.importorskip("pettingzoo.classic.rps.rps")
    frame = adapters.collect_pettingzoo(
        rps.parallel_env(max_cycles=2), 200, state=lambda env, observations: observations
    )
    model = poisonlp.read_log(frame).model(reward_range=(-1, 1), states="seen")
    assert model.labels.players == ("player_0", "player_1")
    assert model.active.sum(axis=1).tolist() == [1, 9]
    for (step, _, first, second), (_, means, moves) in statistics(model).items():
        assert means[0] == -means[1] == [0, 1, -1][(int(first) - int(second)) % 3]
        assert set(moves) == (set() if step else {f"{second} {first}"})


def test_the_rock_paper_scissors_example(tmp_path, capsys):
    pytest.importorskip("pettingzoo.classic.rps.rps")
    runpy.run_path(Path(__file__).parents[1] / "examples" / "pettingzoo_rps.py")["main"](tmp_path)
    assert "rps_poisoned.csv: rock is certified dominant: True" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(5))
def test_nashpy_finds_only_the_target_in_the_poisoned_game(seed):
    nashpy = pytest.importorskip("nashpy")
    payoffs = np.random.default_rng(seed).normal(size=(2, 3, 4))
    case, result = attack(adapters.from_nashpy(nashpy.Game(*payoffs)), target=[2, 1], margin=0.1)
    assert np.array_equal(np.moveaxis(case.model.rewards[0, 0], -1, 0), payoffs)
    [(row, column)] = nashpy.Game(*adapters.to_payoffs(result)).support_enumeration()
    assert (row.tolist(), column.tolist()) == ([0, 0, 1], [0, 1, 0, 0])


def test_openspiel_payoffs_and_names(tmp_path):
    pyspiel = pytest.importorskip("pyspiel")
    from open_spiel.python.egt.utils import game_payoffs_array

    game = pyspiel.load_game("matrix_rps")
    case, result = attack(adapters.from_openspiel(game), target="Rock,Paper", margin=0.1)
    assert np.array_equal(np.moveaxis(case.model.rewards[0, 0], -1, 0), game_payoffs_array(game))
    case.log.write(result, tmp_path / "out.nfg")
    assert np.allclose(poisonlp.load(tmp_path / "out.nfg").model.rewards, result.mean_rewards)
    with pytest.raises(InputError, match="not a one-shot"):
        adapters.from_openspiel(pyspiel.load_game("tic_tac_toe"))
