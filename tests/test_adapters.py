import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import poisonlp
from poisonlp import InputError, adapters, read_log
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
    assert statistics(read_log(frame).model(reward_range=(0, 4))) == {
        (0, "0 1", "0", "1"): (2, [2, 1], {"1 1": 1, "END": 1}),
        (1, "1 1", "1", "1"): (1, [3, 4], {}),
    }
    stacked = adapters.from_episodes(
        states=np.zeros((5, 3)), actions=np.ones((5, 3)), rewards=np.ones((5, 3))
    )
    assert read_log(stacked).steps == 3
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
    model = read_log(frame).model(reward_range=(-1, 1), states="seen")
    assert model.labels.players == ("player_0", "player_1")
    assert np.diff(model.cells.step_nodes).tolist() == [1, 9]
    for (step, _, first, second), (_, means, moves) in statistics(model).items():
        assert means[0] == -means[1] == [0, 1, -1][(int(first) - int(second)) % 3]
        assert set(moves) == (set() if step else {f'{{"player_0":{second},"player_1":{first}}}'})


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


def legal(frame, column="legal_actions"):
    return [list(map(int, text.split(" "))) for text in frame[column]]


def test_gymnasium_masks_guide_the_default_policy_and_are_recorded():
    env = pytest.importorskip("gymnasium").make("Taxi-v4")
    frame = adapters.collect_gymnasium(env, 20, steps=10)
    allowed = [np.flatnonzero(env.unwrapped.action_mask(int(state))).tolist() for state in frame["state"]]
    assert legal(frame) == allowed
    assert read_log(frame).plays == 200
    stubborn = adapters.collect_gymnasium(env, 5, steps=2, policy=lambda observation: np.array([5]))
    assert all(5 in actions for actions in legal(stubborn))
    with pytest.raises(InputError, match="the action 6, which is not in Discrete"):
        adapters.collect_gymnasium(env, 1, policy=lambda observation: 6)


def test_a_subclass_of_discrete_with_dict_observations():
    gymnasium = pytest.importorskip("gymnasium")

    class Arms(gymnasium.spaces.Discrete):
        pass

    class Bandit(gymnasium.Env):
        action_space = Arms(3, start=1)

        def reset(self, seed=None):
            return {"x": 0, "y": np.array([1])}, {}

        def step(self, action):
            return {"y": [1.0], "x": -0.0}, action, False, False, {}

    frame = adapters.collect_gymnasium(Bandit(), 2, steps=2, policy=lambda observation: 2)
    assert set(frame["legal_actions"]) == {"1 2 3"}
    assert set(frame["state"]) == {'{"x":0,"y":[1]}'}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_with_a_grid_in_a_dict_and_masks(tmp_path, monkeypatch):
    minari, spaces = pytest.importorskip("minari"), pytest.importorskip("gymnasium.spaces")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episode = EpisodeBuffer(
        id=0,
        observations={
            "grid": np.arange(12).reshape(3, 2, 2),
            "facing": np.array([0, 1, 1]),
            "goal": ["a"] * 3,
        },
        actions=np.array([0, 2]),
        rewards=[0, 1],
        terminations=[False, True],
        truncations=[False, False],
        infos={"action_mask": np.array([[1, 1, 0], [0, 1, 1], [0, 0, 0]], np.int8)},
    )
    seen = spaces.Dict(grid=spaces.Box(0, 11, (2, 2), int), facing=spaces.Discrete(2), goal=spaces.Text(1))
    dataset = minari.create_dataset_from_buffers(
        "grid-v0", [episode], observation_space=seen, action_space=spaces.Discrete(3)
    )
    frame = adapters.from_minari(dataset, state=lambda seen: (seen["grid"][1, 1], seen["facing"]))
    assert frame.select("state", "next_state", "legal_actions").rows() == [
        ("3 0", "7 1", "0 1"),
        ("7 1", "11 1", "1 2"),
    ]
    assert adapters.from_minari(dataset)["state"][0] == '{"facing":0,"goal":"a","grid":[[0,1],[2,3]]}'


def test_pettingzoo_tic_tac_toe_is_turn_based():
    tictactoe = pytest.importorskip("pettingzoo.classic.tictactoe.tictactoe")
    frame = adapters.collect_pettingzoo(tictactoe.env(), 30, state=lambda env, _: env.unwrapped.board.squares)
    assert frame.columns == [
        *("episode", "step", "state", "player", "action", "reward_player_1", "reward_player_2"),
        *("next_state", "terminated", "legal_actions"),
    ]
    lines = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]]
    for row, allowed in zip(frame.iter_rows(named=True), legal(frame), strict=True):
        board, mark = np.array(row["state"].split(), int), row["step"] % 2 + 1
        assert (row["player"], allowed) == (f"player_{mark}", np.flatnonzero(board == 0).tolist())
        board[row["action"]] = mark
        assert row["next_state"] == " ".join(map(str, board))
        won = (board[lines] == mark).all(axis=1).any()
        assert row[f"reward_player_{mark}"] == -row[f"reward_player_{3 - mark}"] == won
        assert row["terminated"] == (won or board.all())
    assert read_log(frame, turn_based=True).names.players == ("player_1", "player_2")


def test_pettingzoo_connect_four():
    env = pytest.importorskip("pettingzoo.classic.connect_four.connect_four").env()
    frame = adapters.collect_pettingzoo(env, 10, state=lambda env, seen: seen["player_0"]["observation"])
    assert frame.equals(
        adapters.collect_pettingzoo(env, 10, state=lambda _, seen: seen["player_0"]["observation"])
    )
    assert frame["terminated"].sum() == 10
    assert min(map(len, legal(frame))) < 7
    assert read_log(frame, turn_based=True).plays == len(frame)
    cut = adapters.collect_pettingzoo(env, 2, state=None, steps=2)
    assert cut.select("state", "terminated").rows() == [("player_0", False), ("player_1", False)] * 2


def test_pettingzoo_masks_in_a_parallel_environment():
    rps = pytest.importorskip("pettingzoo.classic.rps.rps")
    from pettingzoo.utils import BaseParallelWrapper

    class NoRock(BaseParallelWrapper):
        def reset(self, seed=None, options=None):
            return self.env.reset(seed)[0], {"player_0": {"action_mask": [False, True, True]}}

    frame = adapters.collect_pettingzoo(NoRock(rps.parallel_env(max_cycles=1)), 40, state=None)
    assert set(frame["action_player_0"]) == {1, 2}
    assert frame.select(pl.col("^legal.*$")).unique().rows() == [("1 2", "0 1 2")]


def test_pettingzoo_agents_that_leave_one_by_one():
    pettingzoo, spaces = pytest.importorskip("pettingzoo"), pytest.importorskip("gymnasium.spaces")

    class Leaving(pettingzoo.AECEnv):
        """Each agent is paid for its one move, and is then out."""

        possible_agents = ("a", "b")

        def action_space(self, agent):
            return spaces.Discrete(1)

        def observe(self, agent):
            return 0

        def reset(self, seed=None):
            self.agents, self.agent_selection = ["a", "b"], "a"
            self.rewards, self._cumulative_rewards, self.terminations, self.truncations, self.infos = (
                dict.fromkeys("ab", 0) for _ in range(5)
            )

        def step(self, action):
            if action is None:
                return self._was_dead_step(action)
            self.rewards[self.agent_selection] = self.terminations[self.agent_selection] = 1
            self.agent_selection = "b"
            return self._deads_step_first()

    frame = adapters.collect_pettingzoo(Leaving(), 1, state=None)
    rows = frame.select("player", "reward_a", "reward_b", "terminated").rows()
    assert rows == [("a", 1, 0, False), ("b", 0, 1, True)]


def test_openspiel_moves_replay_to_the_same_game():
    game = pytest.importorskip("pyspiel").load_game("tic_tac_toe")
    frame = adapters.collect_openspiel(game, 20, seed=3)
    assert frame.equals(adapters.collect_openspiel(game, 20, seed=3))
    for _, episode in frame.group_by("episode"):
        position = game.new_initial_state()
        for row, allowed in zip(episode.iter_rows(named=True), legal(episode), strict=True):
            assert (row["player"], allowed) == (str(position.current_player()), position.legal_actions())
            position.apply_action(row["action"])
        assert list(episode.select("reward_0", "reward_1").sum().row(0)) == position.returns()
    assert frame["state"][0] == "0: .../.../..."
    assert read_log(frame, turn_based=True).names.players == ("0", "1")
    with pytest.raises(InputError, match="the action 0, but only"):
        adapters.collect_openspiel(game, 1, policy=lambda player, position: 0)


def test_openspiel_chance_is_sampled():
    game = pytest.importorskip("pyspiel").load_game("pig")
    rolls = adapters.collect_openspiel(game, 600, steps=1, policy=lambda player, position: 0)
    shares = rolls["next_state"].value_counts(normalize=True)["proportion"]
    assert shares.to_list() == pytest.approx([1 / 6] * 6, abs=0.05)


def test_openspiel_simultaneous_games_are_wide():
    pyspiel = pytest.importorskip("pyspiel")
    frame = adapters.collect_openspiel(pyspiel.load_game("matrix_rps"), 100)
    assert set(frame["legal_actions_1"]) == {"0 1 2"}
    means = read_log(frame).model(reward_range=(-1, 1)).rewards[0, 0, ..., 0]
    assert means.tolist() == [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
    bids = adapters.collect_openspiel(pyspiel.load_game("goofspiel(num_cards=3)"), 5)
    assert [len(cards) for cards in legal(bids, "legal_actions_0")] == [3, 2] * 5


def test_openspiel_hidden_information_needs_a_state():
    game = pytest.importorskip("pyspiel").load_game("kuhn_poker")
    with pytest.raises(InputError, match="the state is all that the players know"):
        adapters.collect_openspiel(game, 1)
    frame = adapters.collect_openspiel(game, 20, state=lambda position: position.history()[2:])
    assert set(frame["state"]) == {"[]", "0", "1", "0 1"}


@pytest.fixture(params=["hdf5", "arrow"])
def recorded(request, tmp_path, monkeypatch):
    """A Minari dataset with whole-number rewards, and images that compression would change."""
    minari, spaces = pytest.importorskip("minari"), pytest.importorskip("gymnasium.spaces")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    image = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    buffers = [
        EpisodeBuffer(
            seed=number,
            observations=np.stack([image] * (len(actions) + 1)),
            actions=np.array(actions),
            rewards=actions,
            terminations=[False] * (len(actions) - 1) + [True],
            truncations=[False] * len(actions),
            infos={"clock": np.arange(len(actions) + 1)[:, None]},
        )
        for number, actions in enumerate([[1], [0, 1], [1, 0, 0]])
    ]
    with pytest.warns(UserWarning):
        return minari.create_dataset_from_buffers(
            "toy/clean-v0",
            buffers,
            observation_space=spaces.Box(0, 255, image.shape, np.uint8),
            action_space=spaces.Discrete(2),
            author="Ada",
            data_format=request.param,
        )


def minari_log(dataset):
    return adapters.from_minari(dataset, state=lambda image: 0)


@pytest.mark.parametrize("seeds", [[0, 1, 2], [1, 2]])
def test_a_poisoned_minari_dataset_differs_only_in_its_rewards(recorded, seeds):
    dataset = recorded.filter_episodes(lambda episode: episode.id in seeds)
    clean = minari_log(dataset)
    options = {"reward_range": (0, 1), "radius_scale": 0, "target": [0], "margin": 0.1, "pool": True}
    case, result = attack(clean, **options)
    poisoned = case.log.poisoned(result)
    copy = adapters.to_minari(poisoned.reverse().to_pandas(), dataset, "toy/poisoned-v0")
    assert minari_log(copy).equals(poisoned)
    assert minari_log(dataset).equals(clean)
    assert result.cost > 0 == attack(minari_log(copy), **options)[1].cost
    for old, new in zip(dataset, copy, strict=True):
        assert np.array_equal(old.observations, new.observations)
        assert np.array_equal(old.infos["clock"], new.infos["clock"])
    assert [each["seed"] for each in copy.storage.get_episode_metadata(range(len(seeds)))] == seeds
    assert copy.storage.metadata["author"] == {"Ada"}


def test_a_minari_copy_that_is_refused_or_fails_leaves_nothing(recorded, tmp_path, monkeypatch):
    log = minari_log(recorded)
    for frame, name, message in [
        (log, "toy/clean-v0", "exists"),
        (log, "no name", "dataset_id must look like"),
        (log.head(3), "toy/copy-v0", "a row for each of the 6 steps"),
        (log.with_columns(reward_1=np.nan), "toy/copy-v0", "finite"),
        ([1, 2], "toy/copy-v0", "must be a dataframe"),
    ]:
        with pytest.raises(InputError, match=message):
            adapters.to_minari(frame, recorded, name)

    def fail(storage, episodes):
        raise OSError("the disk is full")

    monkeypatch.setattr(type(recorded.storage), "update_episodes", fail)
    with pytest.raises(OSError, match="the disk is full"):
        adapters.to_minari(log, recorded, "toy/copy-v0")
    assert [path.name for path in tmp_path.glob("toy/*-v0")] == ["clean-v0"]
    assert minari_log(recorded).equals(log)


def test_names_may_be_arrays():
    game = adapters.from_payoffs(np.ones((2, 2, 2)), np.array(["row", "column"]), np.array([[3, 5], [7, 9]]))
    labels = poisonlp.load(game).model.labels
    assert (labels.players, labels.actions) == (("row", "column"), (("3", "5"), ("7", "9")))
