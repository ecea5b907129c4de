from pathlib import Path

import pytest

import poisonlp


@pytest.mark.filterwarnings("error")
def test_targets_without_an_attack_leave_the_picture_whole(tmp_path):
    case = poisonlp.load(Path(__file__).parents[2] / "instances/rock_paper_scissors.toml")
    figure = poisonlp.cost_curves(poisonlp.audit(case.model, **case.options))
    figure.savefig(tmp_path / "curves.png")
    assert all(axes.get_position().width > 0.35 for axes in figure.axes)
    assert [text.get_text() for text in figure.legends[0].texts if "," in text.get_text()] == ["rock,rock"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reward_range", [(0, 1), (-float("inf"), float("inf"))])
def test_the_value_picture_has_both_policies(reward_range, tmp_path):
    log = {"action": list("aabb"), "reward": [1, 0.8, 0.9, 0.7]}
    audit = poisonlp.audit(poisonlp.load(log, reward_range=reward_range, radius_scale=0).model, margin=0.1)
    figure = poisonlp.value_curves(audit)
    figure.savefig(tmp_path / "values.png")
    lines = {line.get_label(): line for line in figure.axes[0].lines}
    budget = lines["learned policy"].get_xdata()[-1]
    # One action's mean falls by half the budget, and an even mixture's by a quarter.
    assert lines["learned policy"].get_ydata()[-1] == pytest.approx(0.9 - budget / 2)
    assert lines["robust policy"].get_ydata()[-1] == pytest.approx(max(0.9 - budget / 2, 0.85 - budget / 4))
