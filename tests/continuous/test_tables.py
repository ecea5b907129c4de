import pickle

import pytest
from numpy.testing import assert_allclose

from poisonlp import continuous
from tests.continuous.oracles import load

GAME = continuous.network([("<b>Ann</b>", "Bo & Co")], 0.5, (0, 9))


@pytest.mark.parametrize(
    ("make", "column", "expected"),
    [
        (lambda: continuous.equilibrium(GAME), "action", [2, 2]),
        (lambda: continuous.analyze(GAME, [0.75, 0]), "true_shift", [-1, -0.5]),
        (lambda: continuous.steer(GAME, to=[1, 1.5]), "shift", [0.75, 0]),
        (lambda: continuous.welfare(GAME, budget=0.5, norm="inf"), "corrupted_equilibrium", [1, 1]),
    ],
)
def test_results_have_a_row_for_each_coordinate_in_the_users_labels(make, column, expected):
    result = pickle.loads(pickle.dumps(make()))
    frame, page = result.to_frame(), result._repr_html_()
    assert frame["node"].tolist() == ["<b>Ann</b>", "Bo & Co"]
    assert_allclose(frame[column], expected, atol=1e-9)
    assert frame.attrs["status"] in page
    assert ("&lt;b&gt;Ann" in page, "<b>" in page) == (True, False)


def test_vector_actions_name_their_coordinates():
    frame = continuous.equilibrium(load("two-markets")).to_frame()
    assert frame[["agent", "coordinate"]].to_numpy().tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_runs_curves_and_theory_are_tables_too():
    run = continuous.simulate(GAME, rounds=100, seeds=2)
    assert run.to_frame().groupby("seed")["round"].max().tolist() == [100, 100]
    curve = continuous.welfare_curve(GAME, budget=1, victims=[0])
    assert curve.to_frame().set_index("shift")["welfare"].iloc[100] == pytest.approx(4)
    assert "171 more rows" in curve._repr_html_()
    assert continuous.defend(0.7).to_frame()["threshold"].tolist() == pytest.approx([0.7, 0.72, 0.9, 0.9])
