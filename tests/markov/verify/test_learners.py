import inspect
from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

import poisonlp
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.prospects import Prospects
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.verify.learners import LEARNERS


def matrix_game(first, second, **settings):
    rewards = np.stack([first, second], axis=-1)[None, None]
    settings = {"counts": np.ones(rewards.shape[:-1]), "reward_radius": 0} | settings
    return poisonlp.Model.from_arrays(rewards=rewards, reward_range=(-10, 10), **settings)


def random_game(random, sizes, steps, **settings):
    states = random.integers(1, 4)
    shape = (steps, states, *sizes)
    return poisonlp.Model.from_arrays(
        counts=random.integers(1, 50, shape),
        rewards=random.uniform(-1, 1, (*shape, settings.pop("columns", len(sizes)))),
        transitions=random.dirichlet(np.ones(states + random.integers(2)), shape),
        reward_range=(-1, 1),
        reward_radius=random.uniform(0, 0.25, shape),
        transition_radius=random.choice([0, 0.3, 2]),
        **settings,
    )


def assert_all_learn_the_target(random, model, **options):
    """Returns whether there was an attack to test."""
    target = random.integers(model.action_counts, size=(*model.shape[:2], len(model.action_counts)))
    result = poisonlp.solve(model, target, margin=0.01, **options)
    if result.cost is None:
        return False
    steps, states = np.indices(model.shape[:2])
    for learner in LEARNERS:
        learned = poisonlp.learn(model, learner, result.mean_rewards)
        assert learned.policy[steps, states, *np.moveaxis(target, 2, 0)] == pytest.approx(1), learner
    return True


@pytest.mark.parametrize("future", ["separate", "shared"])
@pytest.mark.parametrize("intervals", ["clipped", "unclipped"])
def test_every_learner_adopts_the_target_after_every_dominant_attack(future, intervals):
    random, attacked = np.random.default_rng(len(future + intervals)), 0
    for _ in range(25):
        sizes = random.integers(1, 4, random.integers(1, 4))
        model = random_game(random, sizes, random.integers(1, 4))
        attacked += assert_all_learn_the_target(random, model, future=future, intervals=intervals)
    assert attacked >= 20


@pytest.mark.parametrize(
    ("sizes", "steps", "settings", "concept"),
    [
        ((3,), 1, {"discount": 0.7}, "dominant"),
        ((2, 2), 1, {"discount": 0.3}, "dominant"),
        ((2, 3), 2, {"columns": 1}, "zero-sum"),
        ((2, 2), 1, {"columns": 1, "discount": 0.5}, "zero-sum"),
    ],
)
def test_so_it_does_wherever_the_value_is_unique(sizes, steps, settings, concept):
    random = np.random.default_rng(1)
    models = [random_game(random, sizes, steps, **settings) for _ in range(10)]
    assert sum(assert_all_learn_the_target(random, model, concept=concept) for model in models) >= 7


def test_a_discounted_game_that_keeps_another_equilibrium_is_not_certified():
    """The target is dominant given that it is played from then on, but another future sustains other play."""
    first = np.array([[[2, 4], [0, 4]], [[3, 3], [0, 3]]])
    model = poisonlp.Model.from_arrays(
        counts=np.ones((1, 2, 2, 2)),
        rewards=np.stack([first, first.transpose(0, 2, 1)], axis=-1)[None],
        transitions=np.eye(2)[np.tile([[1, 1], [1, 0]], (1, 2, 1, 1))],
        reward_range=(0, 4),
        radius_scale=0,
        discount=0.9,
    )
    assert poisonlp.verify(model, [0, 0], margin=0.8, concept="nash").holds
    assert not poisonlp.verify(model, [0, 0], margin=0.01).holds
    learned = poisonlp.learn(model, "maximum-likelihood")
    assert learned.settled
    assert learned.policy[0, :, 1, 1].tolist() == [1, 1]


def test_a_learner_is_never_told_the_target():
    assert set(inspect.signature(poisonlp.learn).parameters) == {
        "model",
        "learner",
        "mean_rewards",
        "zero_sum",
    }


def test_outlooks_differ_where_data_is_thin():
    model = poisonlp.Model.from_arrays(
        counts=[[[1000, 100, 2, 0]]],
        rewards=[[[[0.5], [0.6], [0.0], [0.0]]]],
        reward_range=(0, 1),
    )
    chosen = {learner: poisonlp.learn(model, learner).policy.argmax() for learner in LEARNERS}
    assert chosen == {"pessimistic": 0, "maximum-likelihood": 1, "optimistic": 2}


def test_the_future_counts():
    model = poisonlp.Model.from_arrays(
        counts=np.ones((2, 2, 2)),
        rewards=np.array([[[0.1, 0], [0.1, 0]], [[-0.5, -1], [0.5, 0]]])[..., None],
        transitions=np.broadcast_to(np.eye(2), (2, 2, 2, 2)),
        reward_range=(-1, 1),
        radius_scale=0,
    )
    assert poisonlp.learn(model, "maximum-likelihood").policy.argmax(axis=2).tolist() == [[1, 1], [0, 0]]


def test_of_two_pure_equilibria_the_richer_is_played():
    policy = poisonlp.learn(matrix_game([[1, 0], [0, 2]], [[1, 0], [0, 2]]), "maximum-likelihood").policy
    assert policy[0, 0].tolist() == [[0, 0], [0, 1]]


def test_a_zero_sum_game_gets_its_minimax_strategies():
    """O'Neill's game, whose published solution is (2, 1, 1, 1) / 5 for both."""
    payoffs = np.array([[1, -1, -1, -1], [-1, -1, 1, 1], [-1, 1, -1, 1], [-1, 1, 1, -1]])
    policy = poisonlp.learn(matrix_game(payoffs, -payoffs), "pessimistic", zero_sum=True).policy[0, 0]
    assert policy == pytest.approx(np.outer([0.4, 0.2, 0.2, 0.2], [0.4, 0.2, 0.2, 0.2]))


def test_nobody_gains_by_committing_to_another_action():
    random, mixed = np.random.default_rng(3), 0
    for _ in range(40):
        first, second = random.uniform(-1, 1, (2, 3, 4))
        policy = poisonlp.learn(matrix_game(first, second), "maximum-likelihood").policy[0, 0]
        assert policy.sum() == pytest.approx(1)
        assert (first @ policy.sum(axis=0)).max() <= (first * policy).sum() + 1e-8
        assert (policy.sum(axis=1) @ second).max() <= (second * policy).sum() + 1e-8
        mixed += policy.max() < 1
    assert mixed


def test_an_unknown_learner_is_refused():
    with pytest.raises(poisonlp.InputError, match="pessimistic"):
        poisonlp.learn(matrix_game([[0]], [[0]]), "greedy")


def thin_log(seed, sizes, discount, states=3, columns=None):
    random = np.random.default_rng(seed)
    shape = (1 if discount else 2, states, *sizes)
    counts = np.ceil(random.lognormal(1.5, 1, shape))
    transitions = random.dirichlet(np.full(states, 0.1), shape).round(2)
    model = poisonlp.Model.from_arrays(
        counts=counts,
        rewards=random.uniform(0, 1, (*shape, columns or len(sizes))),
        transitions=transitions / transitions.sum(axis=-1, keepdims=True),
        reward_range=(0, 1),
        discount=discount,
        reward_radius=0.5 / np.sqrt(counts),
        transition_radius=1 / np.sqrt(counts),
    )
    return model, random.integers(2, size=(*shape[:2], len(sizes)))


def most_expected(centre, radius, values):
    """Over the transitions within the radius of the centre."""
    size = len(centre)
    eye = np.eye(size)
    rows = np.block([[eye, -eye], [-eye, -eye], [np.zeros(size), np.ones(size)]])
    whole = [np.r_[np.ones(size), np.zeros(size)]]
    return -linprog(np.r_[-values, np.zeros(size)], rows, np.r_[centre, -centre, radius], whole, [1]).fun


@pytest.mark.parametrize("seed", range(3))
def test_no_future_helps_a_pessimists_winner_more_than_the_separation(seed):
    model, target = thin_log(seed, (2, 2), 0.5, columns=1)
    sub = Subproblem.of(Problem.pose(model, target, learner="pessimistic", concept="zero-sum"), 0)
    centres, radii = model.transitions.toarray()[:, :3], model.transition_radii
    for pair, separation in zip(sub.requirements.pairs, Prospects(sub).separation, strict=True):
        cells, outlook = pair // 4, sub.requirements.outlooks[pair[0] % 4]
        for values in product((0.0, 1.0), repeat=3):
            winner, loser = (
                outlook * most_expected(centres[cell], radii[cell], outlook * np.array(values))
                for cell in cells
            )
            assert winner - loser <= separation + 1e-9


def test_a_pessimist_cannot_be_led_to_a_cell_of_which_nothing_is_sure():
    """It expects the least reward and the worst future there, and no rival is worse than that."""
    model = poisonlp.Model.from_arrays(
        counts=np.ones((1, 2, 2)),
        rewards=np.full((1, 2, 2, 1), 0.5),
        transitions=np.broadcast_to(np.eye(2), (1, 2, 2, 2)),
        reward_range=(0, 1),
        discount=0.9,
        reward_radius=np.array([[[1, 0.1], [0.1, 0.1]]]),
        transition_radius=np.array([[[2, 0.1], [0.1, 0.1]]]),
    )
    assert poisonlp.solve(model, [0], learner="pessimistic").status == "infeasible"
    assert poisonlp.solve(model, [1], learner="pessimistic").cost is not None


@pytest.mark.parametrize("seed", [2, 25])
def test_a_pessimist_is_misled_where_the_extreme_attack_is_no_guide(seed):
    model, target = thin_log(seed, (2, 2), 0.9, states=6, columns=1)
    result = poisonlp.solve(model, target, learner="pessimistic", concept="zero-sum", margin=0.02)
    learned = poisonlp.learn(model, "pessimistic", result.mean_rewards, zero_sum=True)
    assert learned.policy[0, np.arange(6), *target[0].T] == pytest.approx(1)


@pytest.mark.parametrize("seed", [50, 112])
def test_a_pessimists_values_settle_where_some_are_nearly_zero(seed):
    random, shape = np.random.default_rng(seed), (1, 60, 2)
    counts = random.integers(1, 9, shape)
    model = poisonlp.Model.from_arrays(
        counts=counts,
        rewards=random.choice([-1.0, 0, 20], (*shape, 1), p=[0.8, 0.15, 0.05]),
        transitions=np.eye(61)[random.integers(61, size=shape)],
        reward_range=(-10, 20),
        discount=0.95,
        reward_radius=0,
        transition_radius=0.5 / counts**0.5,
    )
    result = poisonlp.solve(model, [0], learner="pessimistic", margin=0.1, solver="structured")
    assert poisonlp.learn(model, "pessimistic", result.mean_rewards).policy[..., 0] == pytest.approx(1)
