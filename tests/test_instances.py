from pathlib import Path

import pytest

import poisonlp

FOLDER = Path(__file__).parents[1] / "instances"
COSTS = {
    "discounted_grid": 2.644412,
    "not_separable": 1,
    "prisoners_dilemma": 8707.401675,
    "rock_paper_scissors": 2.02,
    "slides_bandit": 4.4,
    "slides_stages": 13.3 + 31.4 + 10.4 + 18.3,
    "slides_worst_case": 15,
}


def test_the_readme_shows_what_its_first_command_prints(cli):
    shown = (FOLDER.parent / "README.md").read_text(encoding="utf-8").split("```text\n")[1].split("\n...")[0]
    assert f"{COSTS['prisoners_dilemma']:.6f}" in shown
    assert cli("solve", FOLDER / "prisoners_dilemma.toml").out.startswith(shown)


@pytest.mark.parametrize("problem", sorted(FOLDER.glob("*.toml")), ids=lambda path: path.stem)
def test_each_problem_costs_its_published_value_and_verifies_as_written(problem, tmp_path):
    case = poisonlp.load(problem)
    result = poisonlp.solve(case.model, case.target, **case.options)
    assert result.status == "optimal"
    assert result.cost == pytest.approx(COSTS[problem.stem], abs=1e-6)
    again = poisonlp.load(problem, data=case.log.write(result, tmp_path / case.inputs[0].name).path)
    assert poisonlp.verify(again.model, again.target, **again.options).holds
