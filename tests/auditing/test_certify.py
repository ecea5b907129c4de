import math
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import poisonlp
from examples.benchmarks import tasks
from examples.benchmarks.audit import by_one_lp, maze, scattered
from poisonlp import InputError, Model, NoSolutionError, ProofError, certify
from poisonlp.auditing.certify import chain, guarantee, player, radius, thin
from tests.auditing import oracles

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def test_the_reference_values(two_steps):
    found = certify(two_steps, budget=4)
    figures = found.radius, found.value, found.worst_value, found.robust_value
    assert figures == pytest.approx((2.4, 1.32, 0.586667, 0.7952), abs=1e-6)
    assert found.guarantee.robust_bound == pytest.approx(0.7952)
    # Three of the four rewards of 0.9 must fall to 0 to bring their mean down to 0.3.
    assert found.radius_count == 3
    # Those same changes bring the first decision level too, and it is visited more.
    first, weakest = found.weakest[:2]
    assert (first.step, first.cost, first.visit_share) == pytest.approx((0, 2.4, 0.5))
    assert (weakest.step, weakest.state, weakest.action, weakest.rival) == (1, "0", "0", "1")
    assert (weakest.visit_share, weakest.plays, weakest.gap) == pytest.approx((0.4, 34, 0.6))
    assert found.finding == (
        "It takes changes to 3 of the 164 rewards to alter what is learned, "
        "or changes that total 2.4 (at step 0, state 0)."
    )


def test_the_learner_turns_just_past_the_witness_and_not_before(two_steps):
    found = certify(two_steps)
    change = found.witness - two_steps.rewards
    assert (two_steps.counts[..., None] * np.abs(change)).sum() == pytest.approx(found.radius)
    for share, same in ((0.999, True), (1.001, False)):
        learned = poisonlp.learn(two_steps, "maximum-likelihood", two_steps.rewards + share * change)
        assert np.array_equal(learned.policy, found.learned.policy) == same


@pytest.mark.parametrize("seed", range(48))
def test_brute_force_agrees(seed):
    random = np.random.default_rng(seed)
    log = oracles.random_log(
        seed,
        kind=["finite", "discounted", "episodic"][seed % 3],
        reward_range=[(0, 1), (0, 1), (-np.inf, np.inf), (-1, np.inf)][random.integers(4)],
        minimize=random.random() < 0.3,
        restricted=random.random() < 0.4,
        rounded=random.random() < 0.4,
    )
    budget = random.choice([0, 0.1, 1, 3, 100])
    found = certify(log.model, budget=budget, weakest=int(random.integers(1, 4)), **log.options)
    assert (found.radius, found.radius_count) == pytest.approx(oracles.radii(log), abs=1e-7)

    def guaranteed(*occupancies):
        return pytest.approx(oracles.guarantee(log, list(map(log.from_start, occupancies)), budget), abs=1e-6)

    assert found.worst_value == guaranteed(log.occupancies(found.learned.policy))
    assert found.robust_value == guaranteed(log.occupancies(found.robust_policy.policy))
    assert found.robust_value == guaranteed(*map(log.pure, log.policies()))


@pytest.mark.parametrize("build", [lambda: maze(25), lambda: scattered(25)], ids=["maze", "scattered"])
def test_screening_misses_none_of_the_weakest_decisions(build, monkeypatch):
    monkeypatch.setattr(radius, "_FIRST_BLOCK", 1)
    model = build()
    found = certify(model, weakest=3)
    costs = np.array(
        [
            [by_one_lp(model, found.learned.policy[0], state, rival) for rival in range(4)]
            for state in range(25)
        ]
    )
    least = costs.min(axis=1)
    assert [each.state for each in found.weakest] == [str(state) for state in least.argsort()[:3]]
    assert [each.cost for each in found.weakest] == pytest.approx(np.sort(least)[:3])


def test_krylov_steps_and_first_order_solves_give_the_same(monkeypatch):
    model = scattered(60)
    exact = certify(model, budget=100)
    monkeypatch.setattr(chain, "_FACTORED_UP_TO", 0)
    monkeypatch.setattr(chain.Chain, "_factor", property(lambda self: pytest.fail("it factorised")))
    monkeypatch.setattr(guarantee, "_SIMPLEX_UP_TO", 0)
    found = certify(model, budget=100)
    assert (found.radius, found.worst_value) == pytest.approx((exact.radius, exact.worst_value))
    assert found.robust_value - 1e-9 <= exact.robust_value <= found.guarantee.robust_bound + 1e-9
    assert found.robust_value == pytest.approx(exact.robust_value, abs=1e-3)


@pytest.mark.parametrize("kind", ["finite", "discounted"])
def test_interior_points_give_the_same_guarantee(kind, monkeypatch):
    model = oracles.random_log(4, kind).model
    exact = certify(model, budget=1)
    monkeypatch.setattr(guarantee, "_SIMPLEX_UP_TO", 0)
    assert certify(model, budget=1).robust_value == pytest.approx(exact.robust_value, abs=1e-6)
    assert exact.robust_value > exact.worst_value + 0.01


def test_ten_thousand_states_need_no_dense_matrix():
    model = maze(10_000)
    tracemalloc.start()
    found = certify(model, weakest=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.decisions == 10_000
    assert 0 < found.radius < math.inf
    assert peak < 200e6


def random_game(seed, shape, **settings):
    random = np.random.default_rng(seed)
    return Model.from_arrays(
        counts=random.integers(1, 5, shape),
        rewards=random.random((*shape, settings.pop("columns", len(shape) - 2))),
        transitions=random.dirichlet(np.ones(shape[1]), shape),
        reward_range=(0, 1),
        **settings,
    )


def facing(model, joint, seat, minimize):
    """One player's own log, while the others keep to their part of the joint action at each node."""
    step, state, own = np.indices((*model.shape[:2], model.action_counts[seat]))
    cells = step, state, *(own if other == seat else joint[other][..., None] for other in range(len(joint)))
    transitions = model.transitions.toarray().reshape(*model.shape, -1)[cells]
    counts, means = model.counts[cells], model.rewards[cells][..., min(seat, model.reward_columns - 1)]
    alone = Model.from_arrays(
        counts=counts,
        rewards=means[..., None],
        transitions=transitions,
        reward_range=(0, 1),
        discount=model.discount,
        minimize=minimize,
    )
    cell = np.arange(counts.size).repeat(counts.ravel())
    reward = means.ravel()[cell]
    return oracles.Log(
        alone, cell, reward, transitions[..., :-1], None, {}, reward, 1 - reward, np.ones(len(cell))
    )


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 1, 3, 3), {}),
        ((2, 2, 2, 2), {}),
        ((1, 2, 2, 2, 2), {"discount": 0.5}),
        ((2, 1, 2, 2), {"columns": 1}),
    ],
    ids=str,
)
def test_in_a_game_the_radius_is_where_some_players_best_response_ties(shape, options):
    zero_sum, strict = "columns" in options, 0
    for seed in range(12 if zero_sum else 5):
        model = random_game(seed, shape, **options)
        found = certify(model, concept="zero-sum" if zero_sum else None)
        policy = found.learned.policy.reshape(*shape[:2], -1)
        if policy.max(axis=-1).min() < 1 or not found.learned.settled:
            assert (found.radius, found.radius_count) == (0, 0)
            continue
        joint = np.unravel_index(policy.argmax(axis=-1), shape[2:])
        radii = [
            oracles.radii(facing(model, joint, seat, zero_sum and seat == 1)) for seat in range(len(joint))
        ]
        assert (found.radius, found.radius_count) == pytest.approx(np.min(radii, axis=0))
        strict += 1
    assert strict >= 2


def test_in_a_game_another_equilibrium_can_win_within_the_radius():
    """Which is why a game's certificate says only that the learned equilibrium stays strict."""
    payoffs = np.array([[0.8, 0], [0, 0.79]])[None, None, :, :, None].repeat(2, axis=-1)
    model = Model.from_arrays(counts=np.ones((1, 1, 2, 2)), rewards=payoffs, reward_range=(0, 1))
    found = certify(model)
    payoffs[0, 0, 1, 1, 0] += 0.03
    assert found.radius == pytest.approx(0.8)
    assert found.learned.policy[0, 0, 0, 0] == 1
    assert poisonlp.learn(model, "maximum-likelihood", payoffs).policy[0, 0, 1, 1] == 1


@pytest.mark.parametrize("seed", range(9))
def test_a_thin_game_gets_the_reference_learners_certificate(seed, monkeypatch):
    random, players = np.random.default_rng(seed), 7
    steps, discount = [(1, None), (2, None), (1, 0.5)][seed % 3]
    shape = (steps, 2, *[2] * players)
    model = Model.from_arrays(
        counts=random.random(shape) < 0.12,
        rewards=random.random((*shape, players)),
        transitions=random.dirichlet(np.ones(2), shape),
        reward_range=(0, 1),
        discount=discount,
    )
    reference = certify(model)
    monkeypatch.setattr(thin, "MANY_REWARDS", 0)
    monkeypatch.setattr(
        "poisonlp.markov.problem.run_learner", lambda *_: pytest.fail("it visited every cell")
    )
    found = certify(model)
    assert np.array_equal(found.learned.policy, reference.learned.policy)
    assert (found.radius, found.weakest) == (reference.radius, reference.weakest)
    assert found.radius > 0


def test_ties_give_0_and_do_not_hide_the_other_decisions():
    found = certify(poisonlp.load(tasks.taxi(), discount=0.95, reward_range=(-10, 20)).model)
    assert (found.radius, found.radius_count) == (0, 0)
    assert len(found.weakest) == 10 < found.ties < found.decisions
    assert {(each.cost, each.step) for each in found.weakest} == {(0, None)}
    shares = [each.visit_share for each in found.weakest]
    assert shares == sorted(shares, reverse=True)
    assert all(each.cost > 0 for each in found.weakest_untied)
    assert f"a tie in {found.ties} of the {found.decisions} decisions" in found.finding


def test_a_turn_based_game_names_the_mover():
    log = {"state": ["s", "s", "t", "t"], "player": ["X", "X", "O", "O"], "action": ["a", "b", "a", "b"]}
    log |= {"reward_X": [0, 0.1, 0.5, 0.9], "next_state": ["t", None, None, None], "terminated": [0, 1, 1, 1]}
    case = poisonlp.load(log, turn_based=True, concept="zero-sum", discount=1, reward_range=(-1, 1))
    found = certify(case.model, **case.options)
    assert {(each.player, each.state, each.action, each.rival) for each in found.weakest} == {
        ("X", "s", "a", "b"),
        ("O", "t", "a", "b"),
    }
    assert (found.radius, found.value) == pytest.approx((0.4, 0.5))


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (0, 1e-12), (0, 1e12)])
def test_units_change_nothing(two_steps, offset, scale):
    statistics = replace(two_steps.statistics, means=offset + scale * two_steps.statistics.means)
    model = replace(two_steps, statistics=statistics, reward_range=offset + scale * two_steps.reward_range)
    found = certify(model, budget=4 * scale)
    figures = found.radius / scale, found.radius_count, (found.robust_value - 2 * offset) / scale
    assert figures == pytest.approx((2.4, 3, 0.7952), abs=1e-5)


def test_a_streamed_log_gets_the_same_certificate(tmp_path):
    problem = poisonlp.generate("random", tmp_path / "log.csv", players=1, steps=2, episodes=300).problem
    whole, streamed = (certify(poisonlp.load(problem, stream=stream).model) for stream in (False, True))
    assert whole.radius_count == streamed.radius_count > 1


def test_nothing_to_change_and_nothing_to_decide(two_steps):
    locked = certify(two_steps, locked=True, budget=5)
    assert (locked.radius, locked.radius_count, locked.weakest) == (math.inf, math.inf, ())
    assert locked.worst_value == locked.robust_value == pytest.approx(locked.value)
    with pytest.raises(NoSolutionError, match="no witness"):
        locked.witness  # noqa: B018
    alone = certify(
        poisonlp.load({"action": ["a", "a"], "reward": [0, 1]}, reward_range=(0, 1)).model, budget=0.5
    )
    assert (alone.radius, alone.decisions, alone.worst_value) == (math.inf, 0, 0.25)
    assert "never shows two actions" in alone.finding


def changing(monkeypatch, owner, name, change):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: change(real(*given)))


@pytest.mark.parametrize(
    ("owner", "name", "change"),
    [
        (radius, "cheapest", lambda found: found._replace(cost=found.cost * 1.001)),
        (radius, "cheapest", lambda found: found._replace(cost=found.cost * 0.999)),
        (radius, "_greatest_rates", lambda rates: rates / 100),
        (player.Player, "contrasts", lambda contrasts: sparse.csr_array(contrasts * 1.001)),
        (chain.Chain, "values", lambda values: values * 1.001),
        (chain.Chain, "occupancy", lambda occupancy: occupancy * 1.001),
        (guarantee.Losses, "falls", lambda falls: falls * 0.999),
        (guarantee.Losses, "falls", lambda falls: falls * 1.001),
    ],
)
def test_a_mistake_in_the_search_is_caught(two_steps, monkeypatch, owner, name, change):
    changing(monkeypatch, owner, name, change)
    with pytest.raises(ProofError):
        certify(two_steps, budget=4)


def test_a_solvers_nonsense_only_widens_the_bracket(two_steps, monkeypatch):
    random = np.random.default_rng(0)

    def spoil(claim):
        return replace(
            claim, point=9 * random.random(len(claim.point)), duals=random.random(len(claim.duals))
        )

    changing(monkeypatch, guarantee, "_in_thread", spoil)
    found = certify(two_steps, budget=4).guarantee
    assert found.worst_value <= found.robust_value < 0.7952 < found.robust_bound


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"budget": -1}, "budget must be a finite number at least 0"),
        ({"budget": math.nan}, "budget must be"),
        ({"weakest": 0}, "weakest must be"),
        ({"learner": "pessimistic"}, "not learner pessimistic"),
        ({"budget": 1, "cost": "count"}, "cost count"),
        ({"budgt": 1}, "did you mean 'budget'"),
        ({"concept": "zero-sum"}, "needs two players"),
    ],
)
def test_bad_input_is_refused_by_name(two_steps, keywords, message):
    with pytest.raises(InputError, match=message):
        certify(two_steps, **keywords)


def test_a_budget_in_a_game_and_a_policy_that_never_ends_are_refused():
    with pytest.raises(InputError, match="for one player, and this log has 2"):
        certify(random_game(0, (1, 1, 2, 2)), budget=1)
    with pytest.raises(InputError, match="never ends from state 0; give a discount below 1"):
        certify(random_game(0, (1, 2, 2), discount=1))


def test_it_pickles_and_makes_a_frame_and_a_table(two_steps):
    labels = poisonlp.Labels((1, 2), ("<i>", "b"), ("me",), (("=left", "right"),))
    found = pickle.loads(pickle.dumps(certify(replace(two_steps, labels=labels), budget=4)))
    frame = found.to_frame()
    assert frame.loc[1, ["step", "state", "action", "rival", "count"]].tolist() == [
        2,
        "<i>",
        "=left",
        "right",
        3,
    ]
    assert (len(frame), frame.attrs["robust_value"]) == (4, pytest.approx(0.7952))
    assert "&lt;i&gt;" in found._repr_html_()
    assert "<i>" not in found._repr_html_()
    assert "step" not in certify(two_steps, discount=0.5).to_frame()
    assert not any("goal" in note for note in found.assumptions["notes"])
