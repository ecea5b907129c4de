import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

from poisonlp import InputError
from poisonlp.continuous import equilibrium, network

KARATE = nx.karate_club_graph()


def test_weight_is_as_in_networkx():
    graph = nx.Graph([(0, 1, {"weight": 2, "trust": 3}), (1, 2)])
    for weight in ("weight", "trust", None):
        expected = np.eye(3) - 0.1 * nx.to_numpy_array(graph, weight=weight)
        assert_allclose(network(graph, 0.1, weight=weight).matrix.toarray(), expected)
    assert_allclose(network([(0, 1, 5), (1, 2, 7)], 0.1, weight=None).matrix.toarray(), expected)
    with pytest.raises(InputError, match="did you mean 'trust'"):
        network(graph, 0.1, weight="trsut")


def test_a_refusal_gives_the_admissible_spillovers_with_and_without_weights(caplog):
    with caplog.at_level("INFO", "poisonlp"), pytest.raises(InputError) as refusal:
        equilibrium(network(KARATE, 0.1))
    assert "edges have weights" in caplog.text
    for weight in ("weight", None):
        least, *_, most = np.linalg.eigvalsh(nx.to_numpy_array(KARATE, weight=weight))
        assert f"between {1 / least:.4g} and {1 / most:.4g}" in str(refusal.value)
        assert equilibrium(network(KARATE, 0.999 / most, weight=weight)).monotone == "strict"


def test_an_effect_that_runs_one_way_may_be_of_any_size():
    result = equilibrium(network(nx.path_graph(4, nx.DiGraph), 5))
    assert (result.monotone, result.actions.tolist()) == ("strict", pytest.approx([156, 31, 6, 1]))
