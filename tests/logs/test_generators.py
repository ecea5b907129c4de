import pytest

import poisonlp
from poisonlp import InputError
from poisonlp.logs.generators import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_problem_meets_the_theorem_and_needs_an_attack(tmp_path, kind):
    case = poisonlp.load(poisonlp.generate(kind, tmp_path / "log.parquet", seed=3).problem)
    assert poisonlp.check(case.model, case.target, **case.options).coverage.theorem_holds
    assert poisonlp.solve(case.model, case.target, **case.options).cost > 0


def test_the_seed_fixes_the_log(tmp_path):
    texts = [
        poisonlp.generate("random", tmp_path / "log.csv", seed=seed, episodes=20, players=3).log.read_text()
        for seed in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]
    assert len(texts[0].splitlines()) == 61


def test_the_worst_case_costs_what_the_formula_says(tmp_path):
    made = poisonlp.generate("worst-case", tmp_path / "log.csv", episodes=9, actions=3)
    case = poisonlp.load(made.problem, reward_radius=0.1)
    assert poisonlp.solve(case.model, case.target, **case.options).cost == pytest.approx(15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "log.toml: this exists and was not generated"),
        ({"width": 3}, "not width"),
        ({"steps": 0}, "steps must be a whole number"),
        ({"states": 10**9}, "past the limit"),
        ({"episodes": 10**10}, "past the limit"),
    ],
)
def test_refusals_write_nothing(tmp_path, options, message):
    (tmp_path / "log.toml").write_text("mine")
    with pytest.raises(InputError, match=message):
        poisonlp.generate("random", tmp_path / "log.csv", **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_every_state_of_a_sparse_game_is_covered(tmp_path):
    made = poisonlp.generate("random", tmp_path / "log.parquet", states=40, players=1, steps=2)
    case = poisonlp.load(made.problem)
    assert poisonlp.check(case.model, case.target, **case.options).coverage.theorem_holds


@pytest.mark.parametrize(("out", "mine"), [("log.csv", "log.target.csv"), ("log.toml", "log.csv")])
def test_a_file_that_was_not_named_is_not_replaced(tmp_path, out, mine):
    (tmp_path / mine).write_text("mine")
    with pytest.raises(InputError, match=f"{mine}: this exists"):
        poisonlp.generate("grid", tmp_path / out, episodes=5)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("kind", "last_row"),
    [("random", "199,2,0,a0,a1,0.053,0.416"), ("grid", "199,1,x0y0 x1y1,up,stay,-0.124,0.039")],
)
def test_a_seed_gives_the_log_that_it_gave_in_the_first_release(tmp_path, kind, last_row):
    log = poisonlp.generate(kind, tmp_path / "log.csv", seed=3, episodes=200).log
    assert log.read_text().splitlines()[-1] == last_row
