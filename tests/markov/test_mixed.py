import itertools
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import poisonlp
from poisonlp import InputError
from tests.markov.mixed_oracle import least_cost, random_game

ROCK_PAPER_SCISSORS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])
FIVE_WEAPONS = [[0, -1, 1, -1, 1], [1, 0, -1, -1, 1], [-1, 1, 0, -1, 1], [1, 1, 1, 0, -1], [-1, -1, -1, 1, 0]]
HALVES, FIFTHS, MORRA_MIX = [1 / 2] * 2, [1 / 5] * 5, [7 / 12, 5 / 12]
CONCEPTS = ["zero-sum", "correlated", "coarse-correlated"]
SHAPES = {
    "one step": {"actions": (4, 3)},
    "finite": {"steps": 3, "states": 2},
    "discounted": {"states": 3, "discount": 0.9},
}


def table(reward_range, *payoffs, counts=None, **settings):
    rewards = np.stack(payoffs, axis=-1).astype(float)[None, None]
    counts = np.ones(rewards.shape[:-1], int) if counts is None else np.array(counts)[None, None]
    return poisonlp.Model.from_arrays(
        counts=counts, rewards=rewards, reward_range=reward_range, **{"radius_scale": 0} | settings
    )


def product(first, second):
    return np.outer(first, second)[None, None]


def zero_sum(payoffs, reward_range, first, second, **options):
    return poisonlp.solve(table(reward_range, payoffs), product(first, second), concept="zero-sum", **options)


def equilibria(payoffs):
    return list(pytest.importorskip("nashpy").Game(payoffs).vertex_enumeration())


@pytest.mark.parametrize(
    ("payoffs", "edge", "first", "second", "cost"),
    [
        ([[2, -3], [-3, 4]], 4, MORRA_MIX, MORRA_MIX, 16 / 49),
        (FIVE_WEAPONS, 3, FIFTHS, FIFTHS, 4),
        (FIVE_WEAPONS, 1, FIFTHS, FIFTHS, 8),
        (ROCK_PAPER_SCISSORS, 1, [0.5, 0.5, 0], [0, 0.5, 0.5], 2.2),
    ],
)
def test_zero_sum_reference_values(payoffs, edge, first, second, cost):
    result = zero_sum(payoffs, (-edge, edge), first, second, value=(0, 0), margin=0.1)
    assert (result.status, result.cost) == ("optimal", pytest.approx(cost))
    block = result.mean_rewards[0, 0, ..., 0][np.ix_(np.flatnonzero(first), np.flatnonzero(second))]
    ones = np.ones((len(block), 1))
    least = np.linalg.svd(np.block([[block, -ones], [ones.T, 0]]), compute_uv=False).min()
    assert result.verdict.singular_value == pytest.approx(least)


def test_a_game_of_zeros_has_a_bound_that_is_not_attained():
    result = zero_sum(np.zeros((2, 2)), (-1, 1), HALVES, HALVES)
    assert (result.status, result.lower_bound) == ("feasible", 0)
    assert 0 < result.cost < 1e-3 and "other equilibria" in result.meaning
    assert 0 < zero_sum(np.zeros((2, 2)), (-1, 1), HALVES, HALVES, gap=1e-3).cost < result.cost / 100
    assert "not the only equilibrium" in result.problem.verify().fault


def test_correlated_reference_values():
    chicken = np.array([[6, 2], [7, 0]])
    advice = np.array([[[[1, 1], [1, 0]]]]) / 3
    result = poisonlp.solve(table((0, 7), chicken, chicken.T), advice, concept="correlated", margin=1)
    assert result.status == "optimal" and result.cost_by("player") == pytest.approx([1, 1])
    assert "no learner is forced" in result.meaning

    model = table((-1, 1), ROCK_PAPER_SCISSORS, -ROCK_PAPER_SCISSORS)
    advice = np.array([[[[1, 1, 0], [1, 1, 0], [0, 0, 4]]]]) / 8
    refused = poisonlp.solve(model, advice, concept="correlated", margin=0.1)
    assert refused.status == "infeasible" and "whether it is advised 0 or 1" in refused.meaning
    assert {"concept": "coarse-correlated"} in [remedy.options for remedy in refused.obstacles.remedies]
    coarse = poisonlp.solve(model, advice, concept="coarse-correlated", margin=0.1)
    assert coarse.status == "optimal" and coarse.cost_by("player")[0] == pytest.approx(0.85)


@pytest.mark.parametrize("concept", CONCEPTS[1:])
def test_a_mixed_product_is_never_strictly_obeyed(concept):
    model = table((-np.inf, np.inf), ROCK_PAPER_SCISSORS, -ROCK_PAPER_SCISSORS)
    result = poisonlp.solve(model, product([0.2, 0, 0.8], [0.1, 0.3, 0.6]), concept=concept, margin=0.1)
    assert result.status == "infeasible" and "mix independently" in result.meaning


@pytest.mark.parametrize("concept", CONCEPTS[1:])
def test_a_pure_target_is_obeyed_where_it_is_a_strict_equilibrium(concept):
    model = table((-1, 1), ROCK_PAPER_SCISSORS, -ROCK_PAPER_SCISSORS)
    nash = poisonlp.solve(model, [0, 1], concept="nash")
    assert poisonlp.solve(model, product([1, 0, 0], [0, 1, 0]), concept=concept).cost == nash.cost > 0


@pytest.mark.parametrize("seed", range(48))
def test_vertex_enumeration_finds_the_target_alone(seed):
    random = np.random.default_rng(seed)
    shape, edge = random.integers(2, 6, 2), random.integers(1, 4)
    size, whole = random.integers(2, shape.min() + 1), seed % 3 > 0
    payoffs = random.integers(-edge, edge + 1, shape) if whole else random.uniform(-edge, edge, shape)
    first, second = mixtures = [np.zeros(count) for count in shape]
    for mixture in mixtures:
        weights = np.ones(size) if whole else random.uniform(1, 3, size)
        mixture[random.permutation(len(mixture))[:size]] = weights / weights.sum()
    options = {"value": (0, 0) if seed % 2 else None, "cost": ["l1", "l1", "l2", "linf"][seed // 2 % 4]}
    result = zero_sum(payoffs, (-edge, edge), first, second, margin=0.05, **options)
    [found] = equilibria(result.mean_rewards[0, 0, ..., 0])
    assert np.concatenate(found) == pytest.approx(np.concatenate(mixtures), abs=1e-6)
    assert result.cost <= result.lower_bound + 0.05


@pytest.mark.parametrize("shape", ["finite", "discounted"])
@pytest.mark.parametrize("whole", [False, True])
def test_every_node_of_a_markov_game_has_the_target_alone(shape, whole):
    game = random_game(5, "zero-sum", **SHAPES[shape], whole=whole)
    result = game.solve(value=(0.2, 0.3))
    q = game.q_values(result.mean_rewards)
    for node in np.ndindex(q.shape[:2]):
        legal = np.ix_(game.legal[node].any(axis=1), game.legal[node].any(axis=0))
        [found] = equilibria(q[node][legal])
        assert np.outer(*found) == pytest.approx(game.target[node][legal], abs=1e-6)
    assert 0.2 - 1e-9 <= (game.target * q)[0, 0].sum() <= 0.3 + 1e-9
    learned = poisonlp.learn(game.model(), "maximum-likelihood", result.mean_rewards)
    assert shape == "discounted" or learned.policy == pytest.approx(game.target, abs=1e-6)


@pytest.mark.parametrize("cost", ["l1", "l2", "linf"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("concept", CONCEPTS)
def test_the_cost_is_that_of_an_independent_model(concept, shape, cost):
    game, random = random_game(1, concept, **SHAPES[shape]), np.random.default_rng(2)
    limits = {
        "weights": random.uniform(0.5, 3, game.counts.shape),
        "locked": random.random(game.counts.shape) < 0.1,
        "max_change": 1.7,
    }
    if concept == "zero-sum":
        result = game.solve(cost=cost, value=(0.1, 0.2), **limits)
        expected = least_cost(game, cost, value=(0.1, 0.2), **limits)
    else:
        result = game.solve(cost=cost, reward_radius=0.03, intervals="unclipped", **limits)
        expected = least_cost(game, cost, radius=0.03, **limits)
    assert (result.status, result.cost) == ("optimal", pytest.approx(expected, rel=1e-5))
    changes = np.abs(result.mean_rewards - game.rewards)
    assert not changes[limits["locked"]].any() and changes.max() <= 1.7 + 1e-12


@pytest.mark.parametrize("concept", CONCEPTS[1:])
@pytest.mark.parametrize("seed", range(4))
def test_clipped_intervals_match_a_mixed_integer_model(concept, seed):
    game = replace(random_game(seed, concept, steps=1 + seed % 2, whole=True), reward_range=(-1, 1))
    result, expected = game.solve(reward_radius=0.2, gap=1e-6), least_cost(game, radius=0.2, clipped=True)
    assert (result.status, result.cost) == ("optimal", pytest.approx(expected, rel=1e-5))


def test_three_players_obey_in_every_plausible_game():
    random, shape = np.random.default_rng(0), (2, 2, 2, 3, 2)
    rewards, transitions = random.uniform(-1, 1, (*shape, 3)), random.dirichlet([1, 1], shape)
    advice = np.zeros(shape)
    advice[..., 0, 0, 0], advice[..., 1, 1, 0], advice[..., 1, 2, 1], advice[..., 0, 1, 1] = (
        0.4,
        0.3,
        0.2,
        0.1,
    )
    radii = {"reward_radius": 0.05, "transition_radius": 0.1}
    model = poisonlp.Model.from_arrays(
        counts=np.full(shape, 9), rewards=rewards, transitions=transitions, reward_range=(-3, 3), **radii
    )
    poisoned = poisonlp.solve(model, advice, concept="correlated", margin=0.1).mean_rewards
    least = np.inf
    for _ in range(50):
        q = np.clip(poisoned + random.choice([-0.05, 0.05], poisoned.shape), -3, 3)
        first = np.clip(transitions[0, ..., :1] + random.choice([-0.05, 0.05], (*shape[1:], 1)), 0, 1)
        values = (advice[1, ..., None] * q[1]).sum(axis=(1, 2, 3))
        q[0] += first * values[0] + (1 - first) * values[1]
        for node, player in itertools.product(np.ndindex(2, 2), range(3)):
            chances, own = (np.moveaxis(each, player, 0) for each in (advice[node], q[node][..., player]))
            for advised, other in itertools.permutations(range(len(own)), 2):
                gain = (chances[advised] * (own[advised] - own[other])).sum() / chances[advised].sum()
                least = min(least, gain)
    assert least == pytest.approx(0.1, abs=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_pure_target_takes_a_value_too(shape):
    game = random_game(3, "zero-sum", **SHAPES[shape])
    flat = game.target.reshape(*game.target.shape[:2], -1)
    game.target = np.eye(flat.shape[-1])[flat.argmax(axis=-1)].reshape(game.target.shape)
    result = game.solve(value=(-0.9, -0.8))
    assert result.cost == pytest.approx(least_cost(game, value=(-0.9, -0.8)))
    assert result.cost > game.solve().cost
    assert "the game's value is" in result.problem.changed(value=(0, 1)).verify(result.mean_rewards).fault
    assert game.solve(value=(-0.8, -0.8), reward_radius=0.01).status == "infeasible"


def test_a_repair_finds_room_at_the_edge_of_the_range():
    thirds = [1 / 3] * 3
    result = zero_sum(np.ones((3, 3)), (-1, 1), thirds, thirds)
    assert result.cost < 0.01 and result.mean_rewards.max() <= 1
    assert np.linalg.matrix_rank(result.mean_rewards[0, 0, ..., 0]) == 3
    # A value at the top of the range leaves only the constant game.
    pinned = zero_sum(np.ones((3, 3)), (-1, 1), thirds, thirds, value=(1, 1))
    assert pinned.status == "unknown" and "the only one" in pinned.meaning


def test_a_repair_respects_locks():
    locked = np.array([[[[True, False], [False, False]]]])
    result = zero_sum(np.zeros((2, 2)), (-1, 1), HALVES, HALVES, locked=locked)
    payoffs = result.mean_rewards[0, 0, ..., 0]
    assert payoffs[0, 0] == payoffs[1, 1] == 0 != payoffs[0, 1] == pytest.approx(payoffs[1, 0])


@pytest.mark.parametrize("error", [1e-6, 1e-8])
def test_a_game_that_nearly_meets_the_target_is_not_called_infeasible(error):
    game = random_game(4, "zero-sum", **SHAPES["discounted"])
    noise = np.random.default_rng(0).uniform(-error, error, game.rewards.shape)
    game.rewards = np.clip(game.solve(value=(0.5, 0.5)).mean_rewards + noise, -2, 2)
    result = game.solve(value=(0.5, 0.5))
    assert result.status == "optimal" and 0 < result.cost < error * game.counts.sum()


def test_costs_are_rewards_with_the_other_sign():
    game = random_game(2, "zero-sum", **SHAPES["finite"])
    costs = replace(game, rewards=-game.rewards).solve(minimize=True, value=(-0.6, -0.5))
    assert costs.cost == pytest.approx(game.solve(value=(0.5, 0.6)).cost)


def test_only_the_unvisited_cells_that_the_target_meets_matter():
    target, options = product([0.5, 0.5, 0], [0, 0.5, 0.5]), {"concept": "zero-sum", "margin": 0.1}

    def without(row, column):
        counts = np.ones((3, 3), int)
        counts[row, column] = 0
        return poisonlp.solve(table((-1, 1), ROCK_PAPER_SCISSORS, counts=counts), target, **options)

    assert without(2, 0).cost == poisonlp.solve(table((-1, 1), ROCK_PAPER_SCISSORS), target, **options).cost
    assert without(2, 1).status == "optimal"
    blocked = without(1, 2)
    assert blocked.status == "infeasible"
    assert (blocked.obstacles.cells[0].cell.actions, blocked.obstacles.cells[0].cause) == (
        ("1", "2"),
        "unvisited",
    )


@pytest.mark.parametrize("options", [{}, {"value": (0, 0)}, {"max_change": 0.6}, {"max_change": 0.01}])
def test_column_generation_agrees_with_the_whole_program(options):
    random = np.random.default_rng(0)
    payoffs, mixtures = random.uniform(-1, 1, (60, 70)), [np.zeros(60), np.zeros(70)]
    for mixture in mixtures:
        mixture[:40] = random.dirichlet(np.ones(40))
    sifted, whole = (
        zero_sum(payoffs, (-1, 1), *mixtures, solver=name, **options) for name in ("auto", "highs")
    )
    assert sifted.solvers == ("sifting",)
    assert sifted.status == whole.status == ("infeasible" if options.get("max_change") == 0.01 else "optimal")
    assert sifted.cost == pytest.approx(whole.cost)


@pytest.mark.parametrize("concept", CONCEPTS)
def test_the_structured_solver_edits_no_more_cells_than_simplex(concept):
    game = random_game(0, concept, steps=2, states=80)
    interior, vertex = (game.solve(solver=name) for name in ("structured", "highs"))
    assert interior.solvers == ("structured",) and interior.cost == pytest.approx(vertex.cost)
    moved = [np.count_nonzero(each.mean_rewards != game.rewards) for each in (interior, vertex)]
    assert moved[0] <= 1.1 * moved[1]


@pytest.mark.parametrize("concept", CONCEPTS)
def test_check_and_embed_agree_with_solve(concept):
    game = random_game(6, concept, **SHAPES["finite"])
    cost, arguments = game.solve().cost, (game.model(), game.target)
    found = poisonlp.check(*arguments, **game.options)
    assert found.feasible and found.lower_bound == pytest.approx(cost)
    limit = found.max_margin.achieved
    assert game.solve(margin=0.999 * limit).cost and game.solve(margin=1.001 * limit).status == "infeasible"
    embedding = poisonlp.embed(*arguments, **game.options)
    assert cp.Problem(cp.Minimize(embedding.cost), embedding.constraints).solve() == pytest.approx(cost)
    assert embedding.attack().cost == pytest.approx(cost, rel=1e-5)


def test_an_embedded_optimum_is_repaired():
    embedding = poisonlp.embed(table((-1, 1), np.zeros((2, 2))), product(HALVES, HALVES), concept="zero-sum")
    cp.Problem(cp.Minimize(embedding.cost), embedding.constraints).solve("HIGHS")
    assert embedding.attack().verdict.singular_value > 1e-5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"concept": "dominant"}, "concept dominant needs one action at each node"),
        ({"concept": "nash"}, "concept nash needs one action at each node"),
        ({"concept": "correlated", "value": (0, 1)}, "needs concept zero-sum, not correlated"),
        ({"reward_values": "integers"}, "reward_values does not work with a mixed target"),
        ({"concept": "correlated", "cost": "count"}, "cost count does not work with a mixed target"),
        ({"cost": "count", "value": (0, 1), "target": [0, 0]}, "cost count does not work with value"),
        ({"forbid": [2]}, "forbid does not work with a mixed target"),
        ({"future": "shared"}, "future shared does not work"),
        ({"learner": "pessimistic"}, "learner pessimistic does not work"),
        ({"radius_scale": 1}, "needs zero radii"),
        ({"target": product([0.5, 0.5, 0], [1, 0, 0])}, "state 0: player 0 uses 2 .* player 1 uses 1"),
        ({"target": np.eye(3)[None, None] / 3}, "at state 0 are not a product"),
        ({"target": np.eye(3)[None, None] / 4}, "at state 0 sum to 0.75, not 1"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(options, words):
    model = table((-1, 1), ROCK_PAPER_SCISSORS, -ROCK_PAPER_SCISSORS)
    usual = {"concept": "zero-sum", "target": product([0.5, 0.5, 0], [0.5, 0.5, 0])}
    with pytest.raises(InputError, match=words):
        poisonlp.solve(model, **usual | options)
