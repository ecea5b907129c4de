import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

from poisonlp import InputError, read_log
from poisonlp.data.labels import identity
from tests.log_samples import CASES, EXACT, exact_cost, holds, solved

PLAYS = {"action": ["L", "R"] * 4, "reward": [0.8, 0.2] * 4}
PAIRS = {
    "uuid": [uuid.UUID(int=255), uuid.UUID(int=254)],
    "timedelta": [datetime.timedelta(seconds=1), datetime.timedelta(seconds=2)],
    "nanoseconds": list(np.array([1, 2], "m8[ns]")),
    "surrogates": ["\udcff", 1],
    "date": [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)],
    "period": list(pd.period_range("2020", periods=2, freq="M")),
    "interval": [pd.Interval(0, 1), pd.Interval(1, 2)],
    "bytes": [b"\xff", b"left"],
    "decimal": [decimal.Decimal("1.5"), decimal.Decimal(2)],
    "complex": [1j, 2j],
    "ragged": [[[1], [2, 3]], [[1, 2], [3]]],
    "words": [["a b", "c"], ["a", "b c"]],
    "gaps": [[None, 1], [1, None]],
    "empty": [[], [1]],
    "keys": [{"x": 1}, {"y": 1}],
    "nested bytes": [{"x": b"\xff"}, {"x": b"\xfe"}],
    "grid": [np.eye(2), np.ones((2, 2))],
    "mixed": ["start", (0, 1)],
    "sets": [{1, 2}, {3}],
}


@pytest.mark.parametrize(
    "spellings",
    [
        ["0", "0.0", "-0.0", "0.", "0.000000000000000000e+00"],
        ["100000", "1e+05", "100000.0"],
        ["1e-07", "1e-7"],
        ["0 1", "[0, 1]", "(0, 1)", "[-0.  1.]", "[0.0,1.0]", "(np.int64(0), np.int64(1))", "(False, True)"],
        ['{"x": 0, "y": [1]}', '{"y":[1.0],"x":-0.0,"z":null}', "{'y': (1,), 'x': 0}"],
        ["1|left", "1.0|left"],
        ["True", "TRUE", "true"],
        ["café noir", "cafe\u0301 noir", "café\u00a0noir"],
    ],
)
def test_spellings_of_one_value(spellings):
    assert len(set(map(identity, spellings))) == 1


def test_other_texts_stay_apart():
    texts = [
        "1",
        "01",
        "01.0",
        "1.000",
        "1.1",
        "1.10",
        "v1",
        "v1.0",
        "12e3",
        "12000",
        "(1, 2]",
        "(1, 2)",
        "[",
    ]
    texts += ["9007199254740993", "9007199254740992.0", "1e+999", "2e+999", "a", "A"]
    assert len(set(map(identity, texts))) == len(texts)


@pytest.mark.parametrize(
    ("name", "options", "cost"),
    [
        ("float_labels.csv", {"states": "seen"}, 5.6),
        ("intervals.parquet", {}, 2.8),
        ("dictstate.jsonl", {}, 2.8),
    ],
)
def test_cases(name, options, cost):
    assert exact_cost(CASES / name, **options) == pytest.approx(cost)


def test_the_order_of_keys_does_not_split_a_state():
    assert read_log(CASES / "dictstate.jsonl").names.visited == 1


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_any_type_can_be_a_label(tmp_path, kind, pair):
    column = [pair[0]] * 4 + [pair[1]] * 4
    frame = kind(PLAYS | {"state": column, "episode": column})
    case, result = solved(frame, **EXACT, pool=True)
    assert (len(case.model.labels.states), result.cost) == (2, pytest.approx(2.8))
    for suffix in (".csv", ".jsonl", ".xlsx"):
        copy = case.log.write(result, tmp_path / f"out{suffix}").path
        assert read_log(copy).names.visited == 2
        assert holds(copy, **EXACT, pool=True)


def test_options_and_side_tables_match_a_label_however_it_is_spelt(tmp_path):
    frame = pd.DataFrame({"state": 3.0, "action": [0, 1] * 4 + [-1, None], "reward": [0.8, 0.2] * 5})
    frame.to_csv(tmp_path / "log.csv")
    pd.DataFrame({"state": [3], "weight": [2]}).to_csv(tmp_path / "weights.csv")
    options = {"skip_actions": -1, "where": "state=3", "weights": tmp_path / "weights.csv"}
    for target in ("1", "1.0", np.int64(1), {"state": [3], "action": [1]}):
        assert exact_cost(tmp_path / "log.csv", target=target, **options) == pytest.approx(5.6)


@pytest.mark.parametrize(("one", "none"), [("1,0", ""), ("1.000", "nan"), ("1", "NA")])
def test_a_next_state_column_with_gaps(tmp_path, one, none):
    (tmp_path / "log.csv").write_text(f"state;action;reward;next_state\n0;a;0;{one}\n1;a;0;{none}\n")
    assert read_log(tmp_path / "log.csv").names.states == ("0", "1")


@pytest.mark.parametrize("state", [str(np.arange(2000)), object()])
def test_a_printout_that_does_not_hold_the_value_is_refused(state):
    with pytest.raises(InputError, match=r"column state has .* how a value was printed"):
        read_log(PLAYS | {"state": [state] * 8})


def test_a_polars_column_of_objects():
    states = pl.Series([{"x": 0, "y": 1}, {"y": 1.0, "x": -0.0}] * 4, dtype=pl.Object)
    assert read_log(pl.DataFrame(PLAYS).with_columns(state=states)).names.states == ('{"x":0,"y":1}',)
