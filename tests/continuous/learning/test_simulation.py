import csv
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, minimize

from poisonlp import InputError, continuous
from poisonlp.continuous import Game, simulate
from poisonlp.continuous.learning import learners, runs
from tests.continuous.oracles import GAMES, load, on_first


class Recorder:
    """A plug-in learner that stands still, and keeps what it is shown."""

    def __init__(self):
        self.directions, self.feedback = [], []

    def __deepcopy__(self, memo):
        return self

    def play(self, t, x, z, played):
        self.directions.append(z.copy())
        played[:] = x

    def update(self, t, x, z, feedback):
        self.feedback.append(feedback.copy())


def shown(game, x, shift):
    """Player 1's corrupted utility, from the definition."""
    block = game.block(0)

    def utility(own):
        return game.utilities(np.concatenate([own, x[block.stop :]]))[0]

    def slope(own):
        return game.gradient(np.concatenate([own, x[block.stop :]]))[block]

    delta, bounds = shift[block], list(zip(game.lower[block], game.upper[block], strict=True))
    y = minimize(
        lambda y: (-utility(y + delta), -slope(y + delta)), x[block], jac=True, bounds=bounds, tol=1e-15
    ).x
    return utility(x[block] + delta) + utility(y) - utility(y + delta)


def prox(low, high, kappa, goal):
    return brentq(lambda y: 1 / (high - y) - 1 / (y - low) + kappa * y - goal, low + 1e-12, high - 1e-12)


def transcription(name, game, shift, directions):
    """Algorithms 1 and 3 of the paper, line by line."""
    scales = learners.scales_of(game, continuous.equilibrium(game).actions, 0.0, raw=False)
    low, high, d = game.lower, game.upper, np.diff(game.starts)[game.owner]
    x, spent = (low + high) / 2, 0.0
    for t, z in enumerate(directions, 1):
        if name == "md-scb":
            constants = learners.md_scb(game, scales, 0.5, 1.0)
            eta = np.minimum(constants.cap, constants.rate * t**-0.5)
            kappa = eta * constants.beta * (t + 1)
            a = (1 / (x - low) ** 2 + 1 / (high - x) ** 2 + kappa) ** -0.5
            played = x + a * z
        else:
            constants = learners.mamd(game, scales, 1 / 3, 1.0)
            r = constants.reach
            query = r * min(0.99, constants.radius * t ** (-1 / 3))
            played = x + query * (z - (x - (low + high) / 2) / r)
        utilities = game.utilities(played)
        spent += abs((corrupted := shown(game, played, shift)) - utilities[0])
        utilities[0] = corrupted
        feedback = (utilities - scales.baseline)[game.owner]
        if name == "mamd":
            x = np.clip(x + constants.rate / t * d / query * feedback * z, low, high)
            continue
        goal = 1 / (high - x) - 1 / (x - low) + kappa * x + eta * d * feedback * z / a
        x = np.array([prox(*one) for one in zip(low, high, kappa, goal, strict=True)])
    return x, spent


@pytest.mark.parametrize("learner", ["md-scb", "mamd"])
@pytest.mark.parametrize(
    ("name", "amount"), [("cournot", 10), ("five-firms", -3), ("two-markets", 0.5), ("two-cliques", 1)]
)
def test_short_runs_follow_a_plain_transcription(monkeypatch, learner, name, amount):
    game, recorder = load(name), Recorder()
    shift = amount * (game.owner == 0)
    simulate(game, learner=recorder, rounds=40, seeds=1, seed=7)
    assert_allclose([game.per_player(z**2) for z in recorder.directions], 1)
    x, spent = transcription(learner, game, shift, recorder.directions)
    twin = Game.from_gradient(
        game.gradient, game.lower, game.upper, sizes=np.diff(game.starts), utilities=game.utilities
    )
    for version, threshold in ((game, np.inf), (game, 0), (twin, 0)):
        monkeypatch.setattr(runs, "COMPILE_ABOVE", threshold)
        result = simulate(version, learner=learner, rounds=40, seeds=1, seed=7, shift=shift)
        assert_allclose(result.final_actions, x, rtol=1e-4, atol=1e-5)
        assert result.budget == pytest.approx(spent, rel=1e-4)


@pytest.mark.parametrize("learner", ["md-scb", "mamd"])
@pytest.mark.parametrize(
    ("game", "amount"),
    [
        (load("cournot"), 10),
        (load("cournot"), -10),
        (continuous.cournot(2e4, 30, [900, 1500, 2500, 1000, 4000], (0, 400)), 15),
        (continuous.tullock(2, (0, 3), prizes=[4, 5, 6, 3], costs=0.2), -0.1),
        (continuous.network(nx.wheel_graph(7), 0.15, (0, 6)), 0.4),
        (continuous.kelly([3, 2, 3]), -0.3),
        (load("logit-duopoly"), -0.1),
    ],
)
def test_defaults_settle_on_a_sublinear_budget(learner, game, amount):
    result = simulate(game, learner=learner, shift=on_first(game, amount), seeds=2)
    moved = np.linalg.norm(result.corrupted_equilibrium - result.equilibrium)
    assert np.linalg.norm(result.final_actions - result.corrupted_equilibrium) < moved / 4
    assert result.converged
    assert result.budget_exponent < 0.9


@pytest.mark.parametrize(("name", "amount"), [("cournot", -10), ("cournot", 10), ("cournot-50", 10)])
def test_slower_learners_cost_more_to_attack(name, amount):
    game = load(name)
    results = [simulate(game, shift=on_first(game, amount), phi=phi, seeds=1) for phi in (0.5, 0.7, 0.9)]
    assert np.diff([result.budget_exponent for result in results]).min() > 0.05
    assert np.diff([result.error_exponent for result in results]).min() > 0.1
    assert [result.theory.budget_exponent for result in results] == pytest.approx([0.75, 0.85, 0.95])


def test_the_printed_offset_spends_linearly_on_a_bound():
    game = load("cournot-50")
    options = {"shift": on_first(game, 10), "rounds": 200_000, "seeds": 1}
    assert simulate(game, offset="paper", **options).budget / 200_000 == pytest.approx(8.2, rel=0.1)
    assert simulate(game, **options).budget / 200_000 < 0.5


def test_a_limited_adversary_keeps_to_its_budget_and_fails():
    game = load("cournot")
    result = simulate(game, shift=on_first(game, -10), rho=0.5, allowance=3, rounds=200_000, seeds=2)
    assert (result.series["budget"] <= 3 * result.rounds**0.5 + 1e-9).all()
    assert (result.predicted, result.converged, result.budget_exponent) == (
        "clean",
        True,
        pytest.approx(0.5, abs=0.01),
    )


def test_the_phased_attack_stops_and_leaves_regret():
    game = load("cournot")
    result = simulate(game, shift=on_first(game, -10), gamma=0.5, seeds=2)
    assert result.attack_rounds == 31_623
    assert (np.ptp(result.series["budget"][:, result.rounds >= 31_623], axis=1) == 0).all()
    assert result.regret > 1.5 * simulate(game, seeds=2).regret


def test_the_same_seed_gives_the_same_run():
    options = {"rounds": 30_000, "noise": 1.0, "shift": on_first(load("cournot"), -10)}
    one, two = (simulate(load("cournot"), seeds=seeds, jobs=seeds, **options) for seeds in (1, 2))
    assert_array_equal(one.final_iterates[0], pickle.loads(pickle.dumps(two)).final_iterates[0])
    assert not np.array_equal(*two.final_iterates)
    assert not np.array_equal(
        one.final_iterates, simulate(load("cournot"), seeds=1, seed=1, **options).final_iterates
    )


def test_plug_ins_and_noise_reach_the_feedback():
    game, recorder = load("tullock"), Recorder()
    result = simulate(
        game, learner=recorder, adversary=lambda t, x, spent: [0, -2, 0], noise=0.5, rounds=2000, seeds=1
    )
    extra = np.array(recorder.feedback) - game.utilities(game.centre)
    assert_allclose([extra.mean(axis=0), extra.std(axis=0)], [[0, -2, 0], [0.5] * 3], atol=0.04)
    assert (result.budget, result.budget_exponent) == (4000, pytest.approx(1))


def test_a_gradient_alone_is_enough():
    game = Game.from_gradient(lambda x: np.array([1, 2]) - 2 * x - x[::-1] / 2, [0, 0], 2)
    result = simulate(game, shift=[-0.5, 0], rounds=1000, seeds=1)
    assert result.converged
    assert np.isnan(result.series["played_welfare"]).all()


def test_a_short_run_says_that_it_has_not_converged(caplog, tmp_path):
    with caplog.at_level("INFO", "poisonlp"):
        result = simulate(load("cournot"), shift=on_first(load("cournot"), -10), rounds=20, seeds=2)
    assert not result.converged
    assert "not converged" in caplog.text
    result.write_table(tmp_path / "runs.csv")
    rows = list(csv.DictReader((tmp_path / "runs.csv").read_text().splitlines()))
    assert (rows[-1]["round"], float(rows[-1]["budget"])) == ("20", result.series["budget"][1, -1])


def test_small_work_never_loads_numba_or_markov():
    code = (
        "import sys; from poisonlp import continuous as c; g = c.cournot(10, 1, [1, 2], (0, 5)); "
        "c.welfare(g, budget=1); c.simulate(g, rounds=100); "
        "sys.exit(bool({'numba', 'poisonlp.markov'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounds": 0}, "rounds must be"),
        ({"learner": "sgd"}, "learner must be"),
        ({"learner": "mamd", "phi": 0.5}, "phi for mamd"),
        ({"rho": 0.5}, "needs a shift"),
        ({"shift": [0.1, 0, 0], "rho": 0.5, "gamma": 0.5}, "not both"),
        ({"adversary": "susa"}, "give a shift"),
        ({"start": 0}, "strictly inside the bounds"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        simulate(load("tullock"), **{"rounds": 10} | options)


def test_the_example_draws_all_seven_figures(tmp_path):
    example = GAMES.parents[1] / "examples" / "susa_figures.py"
    subprocess.run([sys.executable, example, tmp_path, "--rounds", "100", "--seeds", "1"], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"susa-{n}.png" for n in range(1, 8)]


def test_learners_need_a_finite_box():
    with pytest.raises(InputError, match="bounds"):
        simulate(continuous.cournot(10, 1, [1, 1]))


def test_constraints_that_cut_the_box_are_refused_by_name():
    def market(**rows):
        return continuous.cournot(10, 1, [1, 2], (0, 5), **rows)

    with pytest.raises(InputError, match="cannot keep to constraints row 2, equalities row 1"):
        simulate(market(constraints=([[1, 1], [1, 0]], [10, 4]), equalities=([1, -1], 0)))
    with pytest.raises(InputError, match=r"offset .* cannot keep to constraints row 1"):
        continuous.corruption(market(constraints=([1, 1], 4)), 1, [1, 0])
    idle, plain = (simulate(game, rounds=50) for game in (market(constraints=([1, 1], 10)), market()))
    assert_allclose(idle.final_actions, plain.final_actions)


def test_learners_begin_at_the_start_and_both_names_of_the_corruption_agree():
    result = simulate(load("tullock"), learner=Recorder(), start=0.2, shift=[0.1, 0, 0], rounds=99, seeds=1)
    assert_allclose(result.final_actions, 0.2)
    assert (result.total_corruption, result.corruption_exponent) == (result.budget, result.budget_exponent)
