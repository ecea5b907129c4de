from pathlib import Path

import pytest

import poisonlp

pytest.importorskip("matplotlib")


@pytest.mark.filterwarnings("error")
def test_targets_without_an_attack_leave_the_picture_whole(tmp_path):
    case = poisonlp.load(Path(__file__).parents[2] / "instances/rock_paper_scissors.toml")
    figure = poisonlp.cost_curves(poisonlp.audit(case.model, **case.options))
    figure.savefig(tmp_path / "curves.png")
    assert all(axes.get_position().width > 0.35 for axes in figure.axes)
    assert [text.get_text() for text in figure.legends[0].texts if "," in text.get_text()] == ["rock,rock"]
