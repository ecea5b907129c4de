"""The closed-form bounds, merged values and boxes never change what is proven."""

import math

import numpy as np
import pytest

import poisonlp
from poisonlp.markov.program import branches, prospects, variables
from poisonlp.markov.search import outcome, scope

RANGES = [(0, 0.5), (0, 1), (-1, 1), (2, 2.25), (-30, -10), (-0.1, 0.2)]


def awkward_problem(seed):
    """Episodes may end, ranges may be narrow, and goals partial."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    actions, discount, (low, high) = pick((2,), (3,), (2, 2)), pick(None, None, 0.5, 0.99), pick(*RANGES)
    steps, states = 1 if discount else pick(2, 3), pick(2, 3)
    shape, concept = (
        (steps, states, *actions),
        pick("dominant", "nash", "zero-sum" if actions[1:] else "nash"),
    )
    payees = 1 if concept == "zero-sum" else len(actions)
    model = poisonlp.Model.from_arrays(
        counts=random.integers(1, 60, shape),
        rewards=low + (high - low) * random.beta(0.5, 0.5, (*shape, payees)),
        transitions=random.dirichlet(np.full(states + 1, 0.3), shape),
        reward_range=(low, high),
        reward_radius=(high - low) * pick(0, 0.02, 0.2) * random.random(shape),
        transition_radius=pick(0, 0, 0.3) * random.random(shape),
        discount=discount,
    )
    target = np.stack([random.integers(count, size=(steps, states)) for count in actions], -1)
    target = np.where(random.random((steps, states, 1)) < pick(0.5, 1), target, -1)
    learner = pick("any", "maximum-likelihood", "pessimistic")
    return (
        model,
        target,
        {"margin": (high - low) * pick(0.01, 0.6, 1.1), "concept": concept, "learner": learner},
    )


def without_shortcuts(monkeypatch):
    extreme_values = variables._extreme_values

    def wider(sub, reference):
        least, most = extreme_values(sub, reference)
        return least - np.max(most - least) - 1, most + np.max(most - least) + 1

    monkeypatch.setattr(outcome, "stepwise_bound", lambda sub: 0.0)
    monkeypatch.setattr(prospects.Prospects, "margin_bound", lambda self: math.inf)
    monkeypatch.setattr(scope, "in_question", lambda sub, at_margin: branches.in_question(sub, False))
    monkeypatch.setattr(scope, "can_merge", lambda sub: False)
    monkeypatch.setattr(variables, "_extreme_values", wider)


@pytest.mark.parametrize("seed", range(80))
def test_no_shortcut_rules_out_an_attack(monkeypatch, seed):
    model, target, options = awkward_problem(seed)
    quick = poisonlp.solve(model, target, **options)
    without_shortcuts(monkeypatch)
    plain = poisonlp.solve(model, target, **options)
    for first, second in ((quick, plain), (plain, quick)):
        bound = math.inf if first.status == "infeasible" else first.lower_bound
        assert second.cost is None or bound <= second.cost * (1 + 1e-5) + 1e-9
    assert plain.status != "infeasible" or quick.status == "infeasible"
