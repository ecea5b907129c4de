import pytest
from numpy.testing import assert_allclose

from poisonlp import InputError
from poisonlp.continuous import equilibrium, read_game

COURNOT = 'kind = "cournot"\na = 10\nb = 1\n'
NETWORK = 'kind = "network"\nspillover = 0.1\n'


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, edges=""):
        (tmp_path / "edges.txt").write_bytes(edges.encode())
        (tmp_path / "game.toml").write_text(text)
        return read_game(tmp_path / "game.toml")

    return write_and_read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1", "key 'kind' is missing"),
        ('kind = "bertrand"', "key 'kind' must be one of"),
        (COURNOT, "key 'costs'"),
        (COURNOT + "cost = [1]", "did you mean 'costs'"),
        (COURNOT + "costs = 1", "give players"),
        (COURNOT + "costs = []", "costs must be"),
        (COURNOT + "costs = [1, nan]", r"costs\[1\] is nan"),
        (COURNOT + "costs = [1, true]", "key 'costs'"),
        (COURNOT + "costs = [1, 1]\nplayers = 3", "costs needs 3 numbers"),
        (COURNOT + "costs = 1\nplayers = 99999999999", "players must be"),
        (COURNOT + "costs = [1]\nbounds = [5, 0]", "bounds: lower must be below upper"),
        (COURNOT + "costs = [1]\nbounds = [5]", "bounds must be"),
        (COURNOT.replace("b = 1", "b = 0") + "costs = [1]", "b must be .* at least 1e-50"),
        ('kind = "kelly"\nvalues = [1, -2]', "is -2.0, but must be positive"),
        ('kind = "tullock"\nplayers = 2\npowers = 0.5', "powers must be .* above 1"),
        ('kind = "quadratic"\nlinear = 1\nmatrix = [[1, 2], [3]]', "rows of one length"),
        ('kind = "quadratic"\nlinear = 1\nmatrix = [[2, 1], [0, 2]]\nsizes = [2]', "must be symmetric"),
        ('kind = "quadratic"\nlinear = 1\nentries = [[0, 0, 1]]', "entries: a row or column"),
        ('kind = "quadratic"\nlinear = 1\nentries = [[nan, 1, 1]]', "entries must each be"),
        (COURNOT + "costs = [1, 1]\nconstraints = 3", r"\[constraints\] must be a table"),
        (COURNOT + "costs = [1, 1]\n[constraints]\nmatrix = [[1, 1]]", "key 'limits'"),
        (COURNOT + "costs = [1, 1]\n[constraints]\nmatrix = [[1, 1]]\nlimit = 1", "did you mean 'limits'"),
        (COURNOT + "costs = [1, 1]\n[equalities]\nmatrix = [[1]]\nlimits = 1", "needs rows of 2 numbers"),
        (COURNOT + "[equalities]\nmatrix = [[1]]\nlimits = 1\ncosts = [1]", "move it above this table"),
        (COURNOT + "costs = [1]\n[constraint]\nlimits = 1", "did you mean 'constraints'"),
        ('kind = "logit-bertrand"\nqualities = [2]\ncosts = 1\nmu = 0', "mu must be"),
        (NETWORK + "edges = [[1, 1]]", "edge to itself"),
        (NETWORK + "edges = [[1]]", "edges must each be"),
        (NETWORK + "edges = [[1, 2, 1], [2, 1, 3]]", "different weights"),
        (NETWORK + 'edges = "missing.csv"', "missing.csv"),
    ],
)
def test_bad_files_name_the_key(read, text, message):
    with pytest.raises(InputError, match=f"game.toml: .*{message}"):
        read(text)


def test_sparse_entries_and_bounds_per_coordinate(read):
    game = read(
        'kind = "quadratic"\nlinear = [4, 4]\nentries = [[1, 1, 2], [1, 2, 1], [2, 2, 1]]\n'
        "bounds = [0, [9, 3]]"
    )
    assert_allclose(equilibrium(game).actions, [0.5, 3])


@pytest.mark.parametrize(
    "edges",
    [
        "1 2 2\n2 10 1\n",
        "# a comment\n1\t2\t2\n\n2\t10\t1\n2\t1\t2\n",
        "1   2  2 \n  2 10 1",
        "\ufeffSource,Target,Weight\r\n1,2,2\r\n,,\r\n2,10,1\r\n",
        "My network\n\nweight;to;from\n2;1;2\n1;2;10\n",
        'a,b,w\n"1", "2", 2.0\n2,10,1\n',
        "1 2 {'weight': 2}\n2 10 {}\n",
    ],
)
def test_edge_lists_as_people_save_them(read, edges):
    game = read(NETWORK + 'edges = "edges.txt"', edges)
    assert game.names == ("1", "2", "10")
    assert_allclose(game.matrix.toarray(), [[1, -0.2, 0], [-0.2, 1, -0.1], [0, -0.1, 1]])


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("", "no edges"),
        ("1,2\n3\n3,4", "line 2: an edge needs two nodes"),
        ("1;2;0,5\n2;3;1", "line 1: the weight '0,5'"),
        ("1 2 3 4", "line 1 has 4 cells"),
        ("from,to,strength\n1,2,3", "name the column 'strength' weight"),
        ("1 2\n2 3\nu v\n3 4\n4 5\n5 6", "line 3: 'u' is a word among numbered nodes"),
        ("1,2\n2.0,3", "line 2: '2.0' looks like the node '2'"),
        ("from,to\nAnn,Bo\nBo,ann", "line 3: 'ann' looks like the node 'Ann'"),
        ('1,2\n"2,3', "quote"),
    ],
)
def test_unclear_edge_lists_name_the_line(read, edges, message):
    with pytest.raises(InputError, match=message):
        read(NETWORK + 'edges = "edges.txt"', edges)


def test_named_nodes_and_their_header(read):
    text = NETWORK + 'edges = "edges.txt"\nnodes = ["Zoë"]\n'
    assert read(text + "header = true", "who,whom\nNA,Ann Lee").names == ("Ann Lee", "NA", "Zoë")
    assert read(text + "header = false", "from,to\nto,x").names == ("Zoë", "from", "to", "x")
    assert read(text, "from,to,remark\n#a,ZOË,fine\nZoe\u0308,#a,").names == ("#a", "ZOË", "Zoë")
    assert read(text, "from\tto\nLee, Ann\tBo, Jo").names == ("Bo, Jo", "Lee, Ann", "Zoë")
    with pytest.raises(InputError, match="header = true"):
        read(text, "who,whom\nNA,Ann Lee\nBo,NA")
