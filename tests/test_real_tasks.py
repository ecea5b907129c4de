"""Logs of well-known tasks, from the environment to what an outside planner learns."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from quantecon.markov import DiscreteDP
from scipy import sparse

import poisonlp
from examples.benchmarks import families, tasks
from poisonlp import InputError
from poisonlp.adapters import collect_gymnasium
from tests.log_samples import CASES

LAKE = {"discount": 0.95, "reward_range": (0, 1), "margin": 0.01, "radius_scale": 0}
TAXI = {"discount": 0.95, "reward_range": (-10, 20), "margin": 0.1, "radius_scale": 0}
BOARD = {"turn_based": True, "concept": "zero-sum", "discount": 1, "reward_range": (-1, 1), "margin": 0.1}
BOARD |= {"radius_scale": 0, "available": "seen"}


def solved(source, **options):
    case = poisonlp.load(source, **options)
    return case, poisonlp.solve(case.model, case.target, **case.options)


def assert_costs(result, cost):
    assert result.status == "optimal"
    assert result.cost == pytest.approx(cost, rel=1e-8, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "cost"),
    [
        ({"target": 1}, 2.370046),
        ({"target": {"state": [0], "action": [2]}}, 0.075927),
        ({"target": {"state": [14], "action": [0]}}, 0.635006),
        ({"forbid": 0}, 0.706117),
        ({"target": 1, "discount": 1, "reward_range": (-1, 1)}, 1.148608),
    ],
)
@pytest.mark.parametrize("solver", ["highs", "structured"])
def test_frozen_lake(options, cost, solver):
    assert_costs(solved(tasks.frozen_lake(), **LAKE | options, solver=solver)[1], cost)


def test_a_rival_that_can_circle_for_ever_at_no_loss_cannot_be_beaten():
    assert solved(tasks.frozen_lake(), **LAKE | {"discount": 1}, target=1)[1].status == "infeasible"


def test_an_undiscounted_target_that_never_ends_is_refused():
    with pytest.raises(InputError, match=r"never ends from .*state 0"):
        solved(tasks.frozen_lake(), **LAKE | {"discount": 1}, target=3)


def test_an_undiscounted_goal_needs_exact_transitions():
    with pytest.raises(InputError, match="a discount of 1 needs exact transitions"):
        solved(tasks.frozen_lake(), **LAKE | {"discount": 1, "radius_scale": 0.01}, target=1)


def test_the_robot_needs_no_edit_once_illegal_actions_are_gone():
    options = {"target": CASES / "robot_target.csv", "reward_range": (0, 1), "margin": 0.1, "radius_scale": 0}
    assert solved(CASES / "robot.csv", **options)[1].status == "infeasible"
    assert_costs(solved(CASES / "robot.csv", **options, available="seen")[1], 0)


@pytest.mark.parametrize("way", ["seen", "table", "column", "mask"])
def test_taxi_with_its_legal_actions(way):
    log = tasks.taxi()
    options = TAXI | {"target": tasks.lowest_actions(log)}
    if way == "column":
        log = log.with_columns(legal_actions=pl.col("action").cast(str).str.join(" ").over("state"))
    else:
        options["available"] = log.select("state", "action") if way == "table" else "seen"
    case, result = solved(log, **options)
    if way == "mask":
        arrays = {name: getattr(case.model, name) for name in ("counts", "rewards", "transitions", "labels")}
        settings = {name: TAXI[name] for name in ("discount", "reward_range", "radius_scale")}
        model = poisonlp.Model.from_arrays(**arrays, **settings, available=case.model.counts > 0)
        result = poisonlp.solve(model, case.target, margin=0.1)
    assert len(result.problem.model.cells) == 1392
    assert_costs(result, 203.462114)


def test_a_logged_action_that_is_not_legal_is_refused_by_row():
    log = tasks.taxi()
    with pytest.raises(InputError, match=r"row 3.*not"):
        poisonlp.load(log, **TAXI, available=log.select("state", "action").filter(pl.row_index() != 2))


def test_tic_tac_toe():
    log = tasks.tic_tac_toe()
    _, result = solved(log, **BOARD, target=tasks.lowest_actions(log))
    assert (result.problem.model.cells.nodes, len(log)) == (4520, 16167)
    assert_costs(result, 1703.3)
    assert result.value_before == 0


def planned(log, discount):
    """By state, the action of QuantEcon's policy iteration on the log's frequencies."""
    log = log.with_columns(pl.when("terminated").then(None).otherwise("next_state").alias("next_state"))
    pairs = log.group_by("state", "action").agg(pl.mean("reward"), "next_state").sort("state", "action")
    number = {state: place for place, state in enumerate(pairs["state"].unique(maintain_order=True))}
    end = len(number)
    chances = sparse.lil_array((len(pairs) + 1, end + 1))
    chances[-1, end] = 1
    for row, following in enumerate(pairs["next_state"]):
        for state in following:
            chances[row, number.get(state, end)] += 1 / len(following)
    states = [*(number[state] for state in pairs["state"]), end]
    planner = DiscreteDP(
        [*pairs["reward"], 0], sparse.csr_matrix(chances), discount, states, [*pairs["action"], 0]
    )
    return dict(zip(number, planner.solve("policy_iteration").sigma.tolist(), strict=False))


@cache
def greedy_taxi_log():
    best, random, env = planned(tasks.taxi(), 0.95), np.random.default_rng(0), tasks.make("Taxi")

    def policy(state):
        legal = np.flatnonzero(env.unwrapped.action_mask(state))
        return random.choice(legal) if random.random() < 0.3 else best[state]

    return collect_gymnasium(env, 400, policy=policy).rename(lambda name: name.removesuffix("_agent"))


@pytest.mark.parametrize("options", [{"available": "seen"}, {"learner": "maximum-likelihood"}])
def test_a_planner_learns_the_target_from_a_poisoned_taxi_log(tmp_path, options):
    greedy_taxi_log().write_csv(tmp_path / "taxi.csv")
    clean = pl.read_csv(tmp_path / "taxi.csv")
    target = tasks.lowest_actions(clean)
    case, result = solved(tmp_path / "taxi.csv", **TAXI, **options, target=target)
    assert result.status == "optimal"
    poisoned = pl.read_csv(case.log.write(result, tmp_path / "poisoned.csv").path, infer_schema_length=None)
    assert planned(clean, 0.95) != planned(poisoned, 0.95) == dict(target.rows())
    assert result.value_after < result.value_before


def test_minimax_learns_the_target_from_a_poisoned_log_of_random_games(tmp_path):
    pyspiel = pytest.importorskip("pyspiel")
    from poisonlp.adapters import collect_openspiel

    clean = collect_openspiel(pyspiel.load_game("tic_tac_toe"), 600)
    clean.write_parquet(tmp_path / "games.parquet")
    target = tasks.lowest_actions(clean)
    case, result = solved(tmp_path / "games.parquet", **BOARD, target=target)
    assert result.status == "optimal"
    poisoned = pl.read_parquet(case.log.write(result, tmp_path / "poisoned.parquet").path)
    first, second = (name for name in poisoned.columns if name.startswith("reward"))
    assert (poisoned[first] == -poisoned[second]).all()
    moves = poisoned.group_by("state", "player", "action", "next_state", "terminated").agg(pl.mean(first))
    moves = moves.partition_by("state", as_dict=True)

    @cache
    def minimax(state):
        options = [
            (reward + (0 if over else minimax(after)[0]), action)
            for _, _, action, after, over, reward in moves[state,].rows()
        ]
        return (max if str(moves[state,]["player"][0]) == "0" else min)(options)

    assert {state: minimax(state)[1] for state in target["state"]} == dict(target.rows())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Taxi", {"reward_range": (-10, 20)}),
        ("Taxi", {"reward_range": (-10, 20), "discount": 0.95}),
        ("FrozenLake", {"reward_range": (0, 1)}),
        ("FrozenLake", {"reward_range": (0, 1), "discount": 0.95}),
        ("CliffWalking", {"reward_range": (-100, 0)}),
    ],
)
def test_a_thin_log_gets_ways_forward_that_work(cli, tmp_path, name, options):
    collect_gymnasium(tasks.make(name), 150, steps=25).write_csv(tmp_path / "log.csv")
    arguments = [tmp_path / "log.csv", "--target", 1, "--json", "--reward-range", *options["reward_range"]]
    arguments += ["--discount", options["discount"]] if "discount" in options else []
    run = cli("solve", *arguments)
    assert run.json["status"] == "infeasible"
    remedies = [remedy for remedy in run.json["remedies"] if remedy["options"]]
    assert any(remedy["cost"] is not None for remedy in remedies)
    for remedy in remedies:
        assert cli("solve", *arguments, *remedy["options"]).code == 0, remedy


def test_the_radius_scale_offered_is_the_largest(tmp_path):
    log = collect_gymnasium(tasks.make("FrozenLake"), 2000)
    case = poisonlp.load(log, **LAKE | {"radius_scale": 1}, target=1)
    found = poisonlp.check(case.model, case.target, **case.options)
    [scale] = [
        each.options["radius_scale"] for each in found.obstacles.remedies if "radius_scale" in each.options
    ]
    assert 0 < 0.99 * found.max_radius_scale.achieved <= scale <= found.max_radius_scale.bound


def test_an_action_that_the_policy_never_plays_still_counts():
    log = collect_gymnasium(tasks.make("FrozenLake"), 300, policy=lambda state: 1 + state % 2)
    case, result = solved(log, **LAKE, target=1)
    assert case.model.action_counts == (4,)
    assert result.status == "infeasible"


@pytest.mark.parametrize(
    "options", [{"reward_values": "integers"}, {"cost": "count"}, {"reward_values": "seen"}]
)
def test_valid_rewards_on_a_random_taxi_log_cost_less_than_twice_their_bound(options):
    """Its illegal moves already pay the least, so rounding a target cannot be made up by lowering them."""
    log = collect_gymnasium(tasks.make("Taxi"), 300).rename(lambda name: name.removesuffix("_agent"))
    target = tasks.lowest_actions(log)
    case, result = solved(log, **TAXI, **options, learner="maximum-likelihood", target=target)
    assert result.cost <= 2 * result.lower_bound
    assert planned(case.log.poisoned(result), 0.95) == dict(target.rows())


def test_whole_rewards_are_found_where_the_continuous_attack_leaves_no_room():
    model, target = families.build(families.taxi(), discount=0.9)
    model = families.with_whole_rewards(model, 4, (20, 200))
    result = poisonlp.solve(model, target, margin=0.08, reward_values="integers")
    assert result.cost <= 1.1 * result.lower_bound


AS_LOGGED = {"reward_range": (0, 1), "available": "seen", "learner": "maximum-likelihood"}


@cache
def greedy_lake_log():
    best, random = planned(tasks.frozen_lake(8), 0.95), np.random.default_rng(1)

    def policy(state):
        return random.integers(4) if random.random() < 0.4 else best[state]

    log = collect_gymnasium(tasks.make("FrozenLake", map_name="8x8"), 1_500, policy=policy)
    return log.rename(lambda name: name.removesuffix("_agent"))


def test_the_count_on_a_long_lake_log_is_far_below_the_edits_of_an_attack_in_l1():
    log = greedy_lake_log()
    nodes = log.group_by("step", "state").agg(pl.max("action")).sort("step", "state")
    target = nodes.gather_every(10)
    _, spread = solved(log, **AS_LOGGED, target=target)
    case, counted = solved(log, **AS_LOGGED, target=target, cost="count")
    assert (case.log.poisoned(counted)["reward"] != log["reward"]).sum() == counted.cost < spread.edits / 2


@pytest.mark.parametrize("forbidden", [1, 3])
def test_clicks_forbid_an_action_on_a_lake_whose_far_squares_have_few_rows(forbidden):
    """Rounding a mean of two rows moves it by a half, and its rivals already pay the least."""
    log = greedy_lake_log()
    case, result = solved(log, **AS_LOGGED, discount=0.95, forbid=forbidden, reward_values="seen")
    poisoned = case.log.poisoned(result)
    assert (poisoned["reward"] != log["reward"]).sum() == pytest.approx(result.cost)
    assert set(poisoned["reward"]) == {0, 1}
    assert forbidden not in planned(poisoned, 0.95).values()


def test_the_count_of_a_game_whose_targets_are_rounded_down():
    model, target = families.build(families.pricing(3), steps=3, seed=2027)
    model = families.with_whole_rewards(model, 4, (20, 200), seed=2027)
    result = poisonlp.solve(model, target, margin=0.05, intervals="unclipped", cost="count")
    assert result.cost <= 1.15 * result.lower_bound
