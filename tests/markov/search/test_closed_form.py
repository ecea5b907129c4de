import pytest

import poisonlp
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.closed_form import backward_pass
from poisonlp.markov.synthetic import random_model


@pytest.mark.parametrize("seed", range(4))
def test_the_backward_pass_keeps_a_good_anchor_and_mends_a_poor_one(seed):
    model, target = random_model(4, 6, (2, 2), 3, 4_000, seed)
    result = poisonlp.solve(model, target, margin=0.05, intervals="unclipped", solver="highs")
    sub, best = Subproblem.of(result.problem, 0), result.findings[0].attack
    assert backward_pass(sub, best.means) == pytest.approx(best.means, abs=1e-9)

    # At the bottom of the range, the targets must rise, which changes the future of every earlier step.
    mended = backward_pass(sub, sub.floor)
    assert (mended > sub.floor)[sub.requirements.played].any()
    assert result.problem.judge.assess(0, sub.logged(mended)).holds
