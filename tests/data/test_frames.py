"""Dataframes and Parquet files, as pandas and NumPy make them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from poisonlp import InputError, read_log
from tests.log_samples import CASES, EXACT, exact_cost, holds, solved

PLAYS = {"action": ["L", "R"] * 4, "reward": [0.8, 0.2] * 4}


def varied_frame():
    return pd.DataFrame(
        PLAYS
        | {
            "size": pd.Categorical(list("babababa"), list("cba"), ordered=True),
            "count": pd.array([1, None] * 4, "Int64"),
            "time": pd.date_range("2020", periods=8, tz="Europe/Paris", unit="s").as_unit("ms"),
            "month": pd.period_range("2020", periods=8, freq="M"),
        },
        index=list("hgfedcba"),
    )


@pytest.mark.parametrize("first", [0, np.int64(0), np.float32(0), np.array(0), np.array([0])])
def test_the_first_value_does_not_decide_a_columns_type(first):
    columns = {"action": ["R", "L"] * 4, "reward": [first, 0.8] + [0.2, 0.8] * 3}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for source in (columns, rows, pd.DataFrame(columns)):
        assert exact_cost(source) == pytest.approx(3)


def test_arrays_as_a_replay_buffer_holds_them(tmp_path):
    buffer = {
        "state": {"x": np.zeros(8), "grid": np.zeros((8, 2, 2))},
        "action": np.array([[0], [1]] * 4),
        "reward": np.array([[0.8], [0.2]] * 4),
        "gamma": np.array(0.9),
        "pixels": np.zeros((8, 4, 4, 3), np.uint8),
    }
    case, result = solved(buffer, **EXACT | {"target": 1})
    assert result.cost == pytest.approx(2.8)
    for suffix in (".parquet", ".csv"):
        assert holds(case.log.write(result, tmp_path / f"out{suffix}").path, **EXACT | {"target": 1})
    records = np.rec.fromarrays([np.array(PLAYS["action"], "S"), PLAYS["reward"]], names=list(PLAYS))
    assert exact_cost(records) == pytest.approx(2.8)


@pytest.mark.parametrize("index", ["state", ["state", "action"]])
@pytest.mark.parametrize("stored", [False, True])
def test_a_named_index_is_read_as_columns(tmp_path, index, stored):
    frame = pd.DataFrame(PLAYS | {"state": list("aaaabbbb"), "reward": [0.8, 0.2] * 2 + [0, 1] * 2})
    frame = frame.set_index(index)
    frame.to_parquet(tmp_path / "log.parquet")
    case, result = solved(tmp_path / "log.parquet" if stored else frame, **EXACT)
    assert result.cost == pytest.approx(1.4)
    assert pd.read_parquet(case.log.write(result, tmp_path / "out.parquet").path).index.equals(frame.index)
    assert holds(case.log.write(result, tmp_path / "out.csv").path, **EXACT)


def test_an_index_that_parquet_holds_only_as_a_range(tmp_path):
    frame = pd.DataFrame(PLAYS, pd.RangeIndex(3, 11, name="step"))
    frame.to_parquet(tmp_path / "log.parquet")
    log = read_log(tmp_path / "log.parquet")
    assert (log.names.first_step, log.steps) == (3, 8)
    case, result = solved(tmp_path / "log.parquet", **EXACT, pool=True)
    copy = pd.read_parquet(case.log.write(result, tmp_path / "out.parquet").path)
    pd.testing.assert_frame_equal(copy.drop(columns="reward"), frame.drop(columns="reward"))


def test_columns_of_several_levels_are_joined():
    long = pd.DataFrame({"episode": [0, 0], "player": ["a", "b"], "action": ["x", "y"], "reward": [0, 1]})
    assert read_log(long.pivot(index="episode", columns="player")).names.players == ("a", "b")


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_unused_objects_only_ride_along(tmp_path, kind):
    images = [np.full((4, 4), row) for row in range(8)]
    frame = kind(PLAYS | {"image": images, "extra": [1, "a", None, {"b": 2}] * 2, 7: range(8)})
    case, result = pickle.loads(pickle.dumps(solved(frame, **EXACT)))
    assert result.cost == pytest.approx(2.8)
    assert np.array_equal(case.log.poisoned(result)["image"][3], images[3])
    assert "image, extra were written as text" in case.log.write(result, tmp_path / "out.csv").notes[0]


def test_what_pandas_cannot_write_is_refused_by_name(tmp_path):
    case, result = solved(pd.DataFrame(PLAYS | {"extra": [1, "a"] * 4}), **EXACT)
    with pytest.raises(InputError, match=r"so write CSV.*column extra"):
        case.log.write(result, tmp_path / "out.parquet")


@pytest.mark.parametrize("rewards", ["float64", "Float64", "Int64", "float32", "category"])
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("dropped", [[], ["size", "time", "month"]])
def test_a_parquet_copy_keeps_the_index_and_types_of_pandas(tmp_path, stored, rewards, dropped):
    frame = varied_frame().drop(columns=dropped).assign(reward=[1.0, 0.0] * 4).astype({"reward": rewards})
    frame.to_parquet(tmp_path / "log.parquet")
    case, result = solved(tmp_path / "log.parquet" if stored else frame, **EXACT)
    copy = pd.read_parquet(case.log.write(result, tmp_path / "out.parquet").path)
    pd.testing.assert_frame_equal(copy.drop(columns="reward"), frame.drop(columns="reward"))
    assert copy["reward"].dtype == ("Float64" if rewards == "Float64" else "float64")
    assert holds(copy, **EXACT)


def test_a_parquet_copy_has_the_schema_of_its_input(tmp_path):
    tags = pa.array([[("a", 1)]] * 8, pa.map_(pa.string(), pa.int8()))
    pq.write_table(pa.table(PLAYS | {"tags": tags}, metadata={"by": "me"}), tmp_path / "arrow.parquet")
    pl.DataFrame(PLAYS).cast({"action": pl.Enum(["R", "L"])}).write_parquet(tmp_path / "polars.parquet")
    pq.write_table(pa.table(PLAYS, metadata={"by": "me"}), tmp_path / "plain.parquet")
    for source in (CASES / "indexed.parquet", *tmp_path.iterdir()):
        case, result = solved(source, **EXACT)
        copy = case.log.write(result, tmp_path / "out.parquet").path
        assert pq.read_schema(copy).equals(pq.read_schema(source))
        assert pq.read_schema(copy).metadata == pq.read_schema(source).metadata
        assert pl.read_parquet(copy).drop("reward").equals(pl.read_parquet(source).drop("reward"))
        assert pl.read_parquet_schema(copy) == pl.read_parquet_schema(source)


def test_an_index_that_a_text_file_lacks_is_mentioned(tmp_path):
    case, result = solved(varied_frame(), **EXACT)
    assert "the index has no name" in case.log.write(result, tmp_path / "out.csv").notes[-1]


@pytest.mark.parametrize(
    "source",
    [
        7,
        [1, 2],
        np.zeros((3, 3)),
        {"action": [1, 2], "reward": [1, 2, 3]},
        pd.Series([1]),
        pd.DataFrame([[1, 2, 3]], columns=["action", "reward", "reward"]),
        pl.LazyFrame(PLAYS).select("absent"),
    ],
)
def test_what_is_no_table_is_refused(source):
    with pytest.raises(InputError, match="cannot read this"):
        read_log(source)
