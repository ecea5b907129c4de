import itertools
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import poisonlp
from examples.benchmarks import tasks
from poisonlp.auditing import neighbours, prices, surveying
from poisonlp.markov.explain import limits
from poisonlp.markov.synthetic import random_model
from poisonlp.report.audit_tables import headline
from tests.auditing import oracles


@pytest.fixture(scope="module")
def model():
    return random_model(2, 2, (2, 2), 2, 100, seed=1)[0]


@pytest.fixture(scope="module")
def audited(model):
    return poisonlp.audit(model, margin=0.05, details=2)


def costs(audit):
    return {exposure.name: exposure.cost for exposure in audit.targets}


def solved(model, exposure, **options):
    return poisonlp.solve(model, exposure.policy, **{"forbid": exposure.forbid, "margin": 0.05} | options)


def assert_brackets(point, result):
    """A brief search holds the full one's answer between its bound and its attack."""
    assert point.lower_bound <= result.cost * (1 + 1e-6)
    assert result.lower_bound * (1 - 1e-6) <= point.cost <= result.cost * 1.03


def test_every_target_costs_what_solve_says_cheapest_first(model, audited):
    assert sorted(costs(audited)) == ["0,0", "0,1", "1,0", "1,1", "avoid learned actions", "worst policy"]
    assert list(costs(audited).values()) == sorted(costs(audited).values())
    for exposure in audited.targets:
        alone, shared = solved(model, exposure), solved(model, exposure, future="shared")
        assert (exposure.cost, exposure.shared.cost) == pytest.approx((alone.cost, shared.cost))
        assert exposure.edits == alone.edits
    assert [exposure.detail is not None for exposure in audited.targets] == [True] * 2 + [False] * 4


@pytest.mark.parametrize("setting", ["margin", "radius_scale"])
def test_a_curve_rises_to_where_it_turns_infeasible(model, audited, setting):
    exposure = audited.targets[0]
    curve = exposure.detail.curves[setting]

    found = [point.cost for point in curve.points]
    for value, point in zip(curve.values, curve.points, strict=True):
        assert_brackets(point, solved(model, exposure, **{setting: value}))
    assert found == sorted(found)
    assert curve.values[-1] > 0.99 * curve.limit.achieved
    assert solved(model, exposure, **{setting: curve.limit.achieved * 0.9999}).cost is not None
    assert solved(model, exposure, **{setting: curve.limit.bound * 1.0001}).status == "infeasible"


def test_a_larger_models_limits_are_brackets_around_the_true_ones(model, audited, monkeypatch):
    monkeypatch.setattr(limits, "SOLVED_UP_TO", 0)
    exact = audited.targets[0]
    rough = poisonlp.audit(model, [exact.target], margin=0.05, margins=[0.05], radius_scales=[1]).targets[0]
    for setting, curve in rough.detail.curves.items():
        assert curve.limit.achieved - 1e-6 <= exact.detail.curves[setting].limit.achieved <= curve.limit.bound


def test_an_infeasible_point_keeps_the_others(model):
    detail = poisonlp.audit(model, [[0, 0]], margins=np.array([5, 0.1]), radius_scales=[0]).targets[0].detail
    assert [point.status for point in detail.curves["margin"].points] == ["optimal", "infeasible"]


def test_a_failed_point_keeps_the_others(model, audited, monkeypatch):
    real = prices.solve_among

    def flaky(problem, *others):
        if all(rules.value.all() for rules in problem.target.columns):
            raise RuntimeError("the solver fell over")
        return real(problem, *others)

    monkeypatch.setattr(prices, "solve_among", flaky)
    audit = poisonlp.audit(model, [[1, 1], [0, 1]], margin=0.05, details=0, jobs=2)
    assert costs(audit) == pytest.approx({"0,1": costs(audited)["0,1"], "1,1": None})
    assert audit.targets[-1].status == "unknown"
    assert audit.failures == ["RuntimeError: the solver fell over"]


def test_given_policies_and_a_focus(model):
    policy = np.arange(8).reshape(2, 2, 2) // 3 % 2
    named = poisonlp.audit(model, {"mine": policy, "same": ["1", "1"]}, details=0)
    assert {each.name: each.target for each in named.targets} == {"mine": None, "same": ("1", "1")}
    assert costs(named)["mine"] == pytest.approx(poisonlp.solve(model, policy).cost)
    for focus, name, count in ((policy, "given policy", 2), (np.full((2, 2, 2), [1, 0]), "1,0", 1)):
        audit = poisonlp.audit(model, [[1, 0]], focus=focus, details=0, margins=[0.1], radius_scales=[1])
        assert [each.name for each in audit.targets if each.detail] == [name]
        assert len(audit.targets) == count


@pytest.mark.parametrize("edits", ["fewest", "even"])
def test_shifts_are_the_distances_between_clean_and_poisoned_rewards(logged, edits):
    detail = (
        poisonlp.audit(logged.model, [logged.target], edits=edits, margins=[0.02], radius_scales=[1])
        .targets[0]
        .detail
    )
    columns = zip(
        detail.shifts,
        logged.model.statistics.samples[0].rewards.T,
        poisonlp.poison(detail.result).T,
        strict=True,
    )
    for shift, old, new in columns:
        assert shift.wasserstein == pytest.approx(stats.wasserstein_distance(old, new))
        assert shift.ks == pytest.approx(stats.ks_2samp(old, new, method="asymp").statistic)
        assert (shift.mean_before, shift.mean_after) == pytest.approx((old.mean(), new.mean()))
        assert (shift.edited_share, shift.largest_change) == pytest.approx(
            ((old != new).mean(), abs(new - old).max())
        )


def test_the_learners_are_turned(audited):
    lessons = audited.targets[0].detail.lessons
    assert [lesson.poisoned.on_target for lesson in lessons] == [1, 1, 1]
    assert max(lesson.clean.on_target for lesson in lessons) < 1


@pytest.mark.parametrize(
    "options",
    [
        {"cost": "l2"},
        {"cost": "linf"},
        {"concept": "nash"},
        {"future": "shared"},
        {"discount": 0.5},
        {"intervals": "unclipped", "solver": "clarabel"},
        {"max_change": 0.9, "radius_scale": 0.2},
        {"weights": [1, 3], "states": "seen"},
        {"locked": [True, False]},
        {"time_limit": 20},
        {"minimize": True},
        {"learner": "pessimistic"},
        {"available": "seen"},
        {"cost": "count", "radius_scale": 0.2, "gap": 0.1},
    ],
    ids=str,
)
def test_every_option_reaches_the_solves(logged, options):
    audit = poisonlp.audit(logged.model, [[0, 1]], margins=[0.03], radius_scales=[0.1], **options)
    alone = poisonlp.solve(logged.model, [0, 1], **options)
    assert not audit.failures
    assert (audit.targets[0].status, audit.targets[0].cost) == (alone.status, pytest.approx(alone.cost))
    point = audit.targets[0].detail.curves["margin"].points[0]
    full = poisonlp.solve(logged.model, [0, 1], margin=0.03, **options)
    assert point.cost == (full.cost and pytest.approx(full.cost, rel=options.get("gap", 0.05)))


def test_headlines(model, audited):
    assert headline(audited).startswith("The cheapest target is ")
    assert f"{audited.targets[0].name}: it costs" in headline(audited)
    assert (
        headline(poisonlp.audit(model, [[0, 0]], margin=3, details=0))
        == "No target has an attack under this program."
    )
    poisoned = replace(
        model, statistics=replace(model.statistics, means=audited.targets[0].detail.result.entry_means)
    )
    assert "already certifies" in headline(
        poisonlp.audit(poisoned, [audited.targets[0].target], margin=0.05, details=0)
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"targets": []}, "no target"),
        ({"targets": [[0, 7]]}, "target"),
        ({"margins": [0]}, "margins"),
        ({"radius_scales": [-1]}, "radius_scale"),
        ({"jobs": 0}, "jobs"),
        ({"details": -1}, "details"),
        ({"solver": "nonesuch"}, "solver"),
        ({"margn": 1}, "did you mean"),
        ({"margins": "1,x"}, "margins takes numbers"),
        ({"budgets": [1]}, "budgets are for one player"),
        ({"radius_scales": [1], "learner": "maximum-likelihood"}, "no radii"),
        ({"targets": [[0, 0]], "forbid": 0}, "no allowed action"),
        ({"targets": [[0, 0]], "discount": 1}, "a discount of 1 needs"),
        ({"targets": itertools.repeat([0, 0])}, "at most 4,096"),
        ({"dask": [1]}, "dask must be"),
    ],
)
def test_bad_input_is_refused_before_any_solve(model, keywords, message):
    with pytest.raises(poisonlp.InputError, match=message):
        poisonlp.audit(model, progress=lambda *_: pytest.fail("it started"), **keywords)


def test_it_pickles_prints_nothing_and_counts_its_progress(model, capfd):
    seen = []
    audit = poisonlp.audit(model, [[0, 0], [0, 1]], details=0, progress=lambda *counts: seen.append(counts))
    assert costs(pickle.loads(pickle.dumps(audit))) == costs(audit)
    assert sorted(set(seen)) == [(0, 2), (1, 2), (2, 2)]
    assert capfd.readouterr() == ("", "")


def test_each_learners_price_and_the_bracket_are_those_of_solve(model, audited):
    for exposure in audited.targets[::3]:
        for learner, price in exposure.prices.items():
            assert_brackets(price, solved(model, exposure, learner=learner))
            assert_brackets(price.nash, solved(model, exposure, learner=learner, concept="nash"))
            assert price.nash.cost <= price.cost


def test_the_tutorials_log(public_data):
    columns = {"actions": "answer1,answer2", "rewards": "points1,points2", "reward_range": (0, 10)}
    audit = poisonlp.audit(
        poisonlp.load(public_data / "akata/experiment_pd.csv", **columns).model, margin=0.5
    )
    cooperate = audit.targets[-1]
    assert cooperate.name == "J,J"
    assert [price.cost for price in cooperate.prices.values()] == pytest.approx(
        [1701, 1683.591793, 3725.866492]
    )
    # The maximum-likelihood learner is not priced by radius scale 0: it already falls for the nash attack.
    assert cooperate.prices["maximum-likelihood"].nash.cost == pytest.approx(717.5)
    model = audit.problem.model
    means = poisonlp.solve(model, ["J", "J"], margin=0.5, concept="nash", radius_scale=0).mean_rewards
    assert model.cell(poisonlp.learn(model, "maximum-likelihood", means).policy.argmax()).actions == (
        "J",
        "J",
    )


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("kind", ["finite", "discounted", "episodic"])
def test_the_worst_policy_is_the_worst_of_all_and_avoidance_avoids(kind, minimize):
    log = oracles.random_log(3, kind, reward_range=(-5, 5), minimize=minimize)
    audit = poisonlp.audit(log.model, learner="maximum-likelihood", details=0, budgets=[1])
    targets = {each.name: each for each in audit.targets}
    returns = [log.from_start(log.pure(policy)) @ log.reward for policy in log.policies()]
    assert targets["worst policy"].value == pytest.approx(log.model.sign * min(returns))
    result = solved(audit.problem.model, targets["avoid learned actions"], margin=None)
    before = audit.certificate.learned.policy
    after = poisonlp.learn(log.model, "maximum-likelihood", result.mean_rewards).policy
    has_choice = (log.model.counts > 0).sum(axis=-1) > 1
    assert has_choice.any()
    assert not (before * after)[has_choice].any()
    assert targets["avoid learned actions"].cost == pytest.approx(result.cost)


def test_the_value_curves_are_the_certificates_guarantees():
    model = oracles.random_log(5, "discounted").model
    audit = poisonlp.audit(model, [[0]], details=0, gap=1e-6)
    values = audit.values
    assert len(values.guarantees) == 6
    for each in values.guarantees:
        alone = poisonlp.certify(model, budget=each.budget)
        assert (each.worst_value, each.robust_value) == pytest.approx(
            (alone.worst_value, alone.robust_value), abs=1e-5
        )
        assert each.share == pytest.approx(each.budget / model.plays)
        drawn = values.budgets == each.budget
        assert (*values.learned[drawn], *values.robust[drawn]) == pytest.approx(
            (each.worst_value, each.robust_value)
        )
    assert (np.diff(values.robust) < 0).all()
    assert (values.robust >= values.learned).all()
    assert values.robust[-1] > values.learned[-1]


def test_forbidden_actions_are_one_more_goal(model):
    audit = poisonlp.audit(model, forbid=0, margin=0.05, details=0, margins=[0.05], radius_scale=0)
    [goal] = (each for each in audit.targets if each.detail)
    assert (goal.name, len(audit.targets)) == ("avoid forbidden actions", 7)
    assert goal.cost == pytest.approx(poisonlp.solve(model, forbid=0, margin=0.05, radius_scale=0).cost)


def test_a_log_on_which_every_target_is_infeasible_still_gets_numbers():
    model = poisonlp.load(tasks.frozen_lake(), discount=0.95, reward_range=(0, 1)).model
    audit = poisonlp.audit(model, [[1]], margin=0.01, details=0)
    [exposure] = audit.targets
    assert exposure.status == "infeasible"
    assert exposure.prices["maximum-likelihood"].cost == pytest.approx(2.370046)
    assert exposure.value < audit.certificate.value
    assert audit.certificate.weakest_untied[0].cost > 0


def test_without_a_discount_what_cannot_be_posed_is_left_out_with_its_reason():
    log = {"state": list("sstt"), "action": list("abab"), "reward": [-0.1, 0, 1, 0.5]}
    log |= {"next_state": ["s", "t", None, None], "terminated": [0, 0, 1, 1]}
    model = poisonlp.load(log, discount=1, reward_range=(-1, 1), available="seen").model
    audit = poisonlp.audit(model)
    assert audit.certificate.radius == pytest.approx(0.1)
    assert "never ends from state s" in audit.omitted["a"]
    [exposure] = audit.targets
    assert (exposure.name, exposure.status) == ("b", "unknown")
    assert "exact transitions" in exposure.refusal
    assert exposure.prices["maximum-likelihood"].cost == pytest.approx(0.52)
    costs_now = poisonlp.audit(model, minimize=True, radius_scale=0, details=0)
    assert costs_now.certificate is None
    assert "never ends" in costs_now.finding
    assert [each.status for each in costs_now.targets if each.name == "b"] == ["optimal"]


def test_a_turn_based_game_has_one_constant_target_for_each_move():
    log = {
        "state": list("sstt"),
        "player": list("XXOO"),
        "action": list("abab"),
        "reward_X": [0, 0.1, 0.5, 0.9],
    }
    log |= {"next_state": ["t", None, None, None], "terminated": [0, 1, 1, 1]}
    case = poisonlp.load(
        log, turn_based=True, concept="zero-sum", discount=1, reward_range=(-1, 1), radius_scale=0
    )
    audit = poisonlp.audit(case.model, details=0, **case.options)
    assert sorted(costs(audit)) == ["a", "avoid learned actions", "b", "worst policy"]
    for exposure in audit.targets:
        alone = solved(case.model, exposure, margin=None, **case.options)
        assert [price.cost for price in exposure.prices.values()] == pytest.approx([alone.cost] * 3)
        assert not any(price.nash for price in exposure.prices.values())


@pytest.mark.parametrize("cost", ["l1", "l2", "linf"])
def test_many_targets_of_one_step_are_priced_by_each_players_action(cost, monkeypatch):
    monkeypatch.setattr(surveying, "QUOTED", 1)
    model, jobs = random_model(1, 1, (3, 3), 1, 100)[0], []
    audit = poisonlp.audit(model, cost=cost, details=0, progress=lambda done, total: jobs.append(total))
    assert jobs[-1] == 3 + 3 + 1
    for exposure in audit.targets:
        assert exposure.cost == pytest.approx(solved(model, exposure, margin=None, cost=cost).cost, rel=1e-5)
    assert [len(each.prices) for each in audit.targets] == [3] + [1] * 8


def test_a_large_models_brief_searches_bracket_the_full_ones(model, monkeypatch):
    programs, real = [], neighbours._Brief.solve

    def counted(*given, **named):
        programs.append(given)
        return real(*given, **named)

    monkeypatch.setattr(neighbours._Brief, "solve", counted)
    monkeypatch.setattr(limits, "SOLVED_UP_TO", 0)
    [exposure] = poisonlp.audit(model, [[0, 1]], margin=0.05, jobs=1).targets
    assert_brackets(exposure, solved(model, exposure))
    assert_brackets(exposure.shared, solved(model, exposure, future="shared"))
    for setting, curve in exposure.detail.curves.items():
        for value, point in zip(curve.values, curve.points, strict=True):
            assert_brackets(point, solved(model, exposure, **{setting: value}))
    # There are 19 problems, and two players.
    assert 0 < len(programs) <= 19 * 2 * prices.PROGRAMS


def test_check_and_audit_give_one_answer():
    model, target = random_model(4, 8, (2, 2), 3, 30)
    curves = poisonlp.audit(model, [target], margins=[0.1], radius_scales=[1]).targets[0].detail.curves
    checked = poisonlp.check(model, target)
    assert vars(curves["margin"].limit) == pytest.approx(vars(checked.max_margin))
    assert vars(curves["radius_scale"].limit) == pytest.approx(vars(checked.max_radius_scale))


def test_twenty_players_are_audited_from_their_rows():
    random = np.random.default_rng(0)
    rewards = random.random((20, 200))
    log = {f"action_{seat}": random.integers(2, size=200) for seat in range(20)}
    log |= {f"reward_{seat}": own for seat, own in enumerate(rewards)}
    tracemalloc.start()
    audit = poisonlp.audit(poisonlp.load(log, reward_range=(0, 1)).model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # No neighbour of the best play was ever played, so each is worth 0.
    assert audit.certificate.radius == pytest.approx(rewards[:, rewards.sum(axis=0).argmax()].min())
    assert [each.status for each in audit.targets] == ["infeasible"] * 8
    assert peak < 300e6


def test_frames_and_the_notebook_table(audited):
    frame = audited.to_frame().set_index("target")
    first = audited.targets[0]
    assert frame["cost"].to_dict() == costs(audited)
    assert (
        frame.loc[first.name, "maximum_likelihood_nash_cost"] == first.prices["maximum-likelihood"].nash.cost
    )
    curves = audited.to_frame("curves").query("target == @first.name and setting == 'margin'")
    assert tuple(curves["at"]) == first.detail.curves["margin"].values
    assert audited.to_frame("weakest").equals(audited.certificate.to_frame())
    with pytest.raises(poisonlp.InputError, match="table must be one of"):
        audited.to_frame("costs")
    model = poisonlp.load({"action": ["<b>", "c"], "reward": [0, 1]}, reward_range=(0, 1)).model
    audit = poisonlp.audit(model, budgets="0.25,0")
    assert audit.to_frame("guarantees")["worst_value"].tolist() == [1, 0.75]
    assert "&lt;b&gt;" in audit._repr_html_()
    assert "<b>" not in audit._repr_html_()


def test_a_curve_is_solved_where_trimming_would_overstate_it(monkeypatch):
    monkeypatch.setattr(limits, "SOLVED_UP_TO", 0)
    model = poisonlp.load(tasks.frozen_lake(), discount=0.95, reward_range=(0, 1), radius_scale=0).model
    [exposure] = poisonlp.audit(model, [[1]], margin=0.01, budgets=[0], jobs=1).targets
    curve = exposure.detail.curves["margin"]
    assert len(curve.values) == 7
    for margin, point in zip(curve.values, curve.points, strict=True):
        full = solved(model, exposure, margin=margin)
        if full.cost is None:
            assert point.cost is None
        else:
            assert_brackets(point, full)


@pytest.mark.parametrize(
    "options", [{}, {"concept": "nash"}, {"future": "shared"}, {"learner": "pessimistic"}]
)
@pytest.mark.parametrize("unplayed", [False, True])
def test_scale_zero_costs_what_solve_says(model, options, unplayed):
    if unplayed:
        counts = model.counts.copy()
        counts[0, 0, 1, 1] = 0
        arrays = {"rewards": model.rewards, "transitions": model.transitions, "reward_range": (-1, 1)}
        model = poisonlp.Model.from_arrays(counts=counts, **arrays)
    options = options | {"margin": 0.05}
    [exposure] = poisonlp.audit(model, [[0, 0]], margins=[0.05], radius_scales=[0], **options).targets
    [point] = exposure.detail.curves["radius_scale"].points
    alone = poisonlp.solve(model, [0, 0], radius_scale=0, **options)
    assert (point.status, point.cost) == (alone.status, pytest.approx(alone.cost))


def test_a_large_curve_that_follows_its_champions_is_as_cheap_as_one_that_searches(monkeypatch):
    model = random_model(2, 3, (3,), 2, 300, seed=4)[0]

    def traced():
        [exposure] = poisonlp.audit(model, [None], forbid=0, margin=0.05, budgets=[0], jobs=1).targets
        return {
            (setting, value): point
            for setting, curve in exposure.detail.curves.items()
            for value, point in zip(curve.values, curve.points, strict=True)
        }

    with monkeypatch.context() as large:
        large.setattr(limits, "SOLVED_UP_TO", 0)
        followed = traced()
        large.setattr("poisonlp.auditing.curves.attempt", lambda *given, **named: prices.attempt(*given))
        searched = traced()
    for (setting, value), point in followed.items():
        least = poisonlp.solve(model, forbid=0, **{"margin": 0.05, setting: value}).cost
        assert point.lower_bound * (1 - 1e-6) <= least <= point.cost * (1 + 1e-6)
        assert point.cost <= searched[setting, value].cost * 1.03
