import numpy as np
import pytest
from matplotlib import colors
from matplotlib.image import imread
from scipy import sparse

import poisonlp
from poisonlp.markov.explain.coverage import measure_coverage
from poisonlp.markov.problem import Problem
from poisonlp.report.coverage_map import EMPTY

pytestmark = pytest.mark.filterwarnings("error")


def drawn(counts, **settings):
    counts = np.asarray(counts)
    model = poisonlp.Model.from_arrays(
        counts=counts,
        rewards=np.zeros((*counts.shape, counts.ndim - 2)),
        transitions=sparse.csr_array((counts.size, counts.shape[1])),
        reward_range=(0, 1),
        **settings,
    )
    return poisonlp.coverage_map(model, measure_coverage(Problem.pose(model, [0] * (counts.ndim - 2))))


@pytest.mark.parametrize(
    "shape",
    [(1, 1, 2, 2), (1, 1, 5), (3, 2, 2, 2, 2), (20, 200, 5, 5), (25_000, 1, 2, 2), (1, 50_000, 2)],
    ids=str,
)
def test_one_empty_cell_shows_at_any_size(shape, tmp_path):
    counts = np.full(shape, 30)
    counts.flat[counts.size // 3] = 0
    figure = drawn(counts)
    figure.savefig(tmp_path / "map.png", dpi=130)
    picture, box = imread(tmp_path / "map.png")[::-1], figure.axes[0].get_position()
    (left, bottom), (right, top) = (box.get_points() * picture.shape[1::-1]).astype(int)
    inside = picture[bottom + 2 : top - 2, left + 2 : right - 2]
    assert (np.abs(inside - colors.to_rgba(EMPTY)).max(axis=2) < 0.003).any()
    assert max(len(figure.axes[0].get_xticks()), len(figure.axes[0].get_yticks())) <= 30


def test_a_small_map_gives_each_count_in_its_place_and_short_cells_are_red():
    labels = poisonlp.Labels((1,), ("s",), ("$a", "b$"), (("$x^$", "协"), ("\x1b", "y" * 500)))
    figure = drawn([[[[1, 2000], [3000, 123_456]]]], labels=labels)
    figure.draw_without_rendering()
    axes = figure.axes[0]
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (0.5, 0.5): "1",
        (1.5, 0.5): "2,000",
        (0.5, 1.5): "3,000",
        (1.5, 1.5): "123k",
    }
    pixels = axes.images[0].get_array()
    assert (pixels[..., 0] > pixels[..., 2]).tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize(
    ("name", "start"), [("map.png", b"\x89PNG"), ("map.svg", b"<?xml"), ("map.pdf", b"%PDF")]
)
def test_check_draws_it_even_when_infeasible(cli, tmp_path, name, start):
    (tmp_path / "log.csv").write_text("action_a,action_b,reward_a,reward_b\nx,x,0,0\ny,y,1,1\n")
    run = cli(
        "check", tmp_path / "log.csv", "--target", "x,x", "--reward-range", 0, 1, "--plot", tmp_path / name
    )
    assert run.code == 3
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_sparse_model_is_drawn_without_its_grid():
    states = np.arange(30_000)
    log = {
        "state": states,
        "action_a": states % 900,
        "action_b": states % 899,
        "reward_a": 0 * states,
        "reward_b": 0 * states,
    }
    model = poisonlp.load(log, reward_range=(0, 1), available="seen").model
    assert np.prod(model.shape, dtype=float) > 1e10
    figure = poisonlp.coverage_map(model, measure_coverage(Problem.pose(model, [-1, -1])))
    assert [text.get_text() for text in figure.legends[0].texts] == ["no such cell"]
    assert figure.axes[0].images[0].get_array().shape == (400, 720, 4)
