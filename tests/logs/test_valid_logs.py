"""A poisoned log with valid rewards looks like the log that it came from."""

import json
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow
import pytest

import poisonlp
from poisonlp import InputError
from poisonlp.data import rows

OPTIONS = {"reward_range": (0, 1), "radius_scale": 0, "margin": 0.1, "target": "b"}
WHOLE = OPTIONS | {"reward_values": "integers"}


def clicks(plays=600):
    random = np.random.default_rng(0)
    items = random.integers(3, size=plays)
    return pl.DataFrame(
        {"action": np.array(list("abc"))[items], "reward": random.binomial(1, 0.6 - items / 5)}
    )


def attack(source, **options):
    case = poisonlp.load(source, **options)
    return case.log, poisonlp.solve(case.model, case.target, **case.options)


def written(source, out, **options):
    log, result = attack(source, **options)
    report = log.write(result, out)
    again = poisonlp.load(out, **options)
    assert poisonlp.verify(again.model, again.target, **again.options).holds
    assert (report.edits, report.notes) == (result.edits, ())
    return result


@pytest.mark.parametrize(
    ("zero", "one", "separator"),
    [("0", "1", ","), ("0.0", "1.0", ","), ("0,00", "1,00", ";"), ("0.000e+00", "1.000e+00", "\t")],
)
@pytest.mark.parametrize("values", ["integers", "seen", "0,1"])
def test_text_keeps_its_spelling(tmp_path, zero, one, separator, values):
    log = clicks().with_columns(pl.col("reward").replace_strict({0: zero, 1: one}))
    log.write_csv(tmp_path / "in.csv", separator=separator)
    result = written(tmp_path / "in.csv", tmp_path / "out.csv", **OPTIONS, reward_values=values)
    poisoned = pl.read_csv(tmp_path / "out.csv", separator=separator, infer_schema=False)
    assert set(poisoned["reward"]) == {zero, one}
    assert (poisoned["reward"] != log["reward"]).sum() == result.edits == result.cost


def test_a_value_that_the_log_lacks_gets_as_many_decimals_as_the_others(tmp_path):
    (tmp_path / "in.csv").write_text("action,reward\na,1.00\nb,0.00\n")
    written(tmp_path / "in.csv", tmp_path / "out.csv", **WHOLE | {"reward_range": (0, 5), "margin": 2})
    assert all(len(line) == 6 for line in (tmp_path / "out.csv").read_text().splitlines()[1:])


@pytest.mark.parametrize(
    "dtype", [pl.Int8, pl.UInt8, pl.Int64, pl.Float32, pl.Boolean, pl.Decimal(5, 2), pl.String]
)
def test_parquet_and_frames_keep_their_types(tmp_path, dtype):
    log = clicks().cast({"reward": dtype})
    log.write_parquet(tmp_path / "in.parquet")
    written(tmp_path / "in.parquet", tmp_path / "out.parquet", **WHOLE)
    assert pl.read_parquet(tmp_path / "out.parquet").schema == log.schema
    for frame in (log, log.to_arrow()):
        source, result = attack(frame, **WHOLE)
        assert source.poisoned(result).schema == frame.schema


@pytest.mark.parametrize("dtype", ["int16", "Int64", "bool", "float32", pd.ArrowDtype(pyarrow.int32())])
def test_pandas_keeps_its_types(tmp_path, dtype):
    frame = clicks().to_pandas().astype({"reward": dtype})
    log, result = attack(frame, **WHOLE)
    assert log.poisoned(result).dtypes.equals(frame.dtypes)
    frame.to_parquet(tmp_path / "in.parquet")
    written(tmp_path / "in.parquet", tmp_path / "out.parquet", **WHOLE)
    assert pd.read_parquet(tmp_path / "out.parquet").dtypes.equals(frame.dtypes)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Decimal(5, 2)])
def test_tenths_stay_in_a_narrow_column(tmp_path, dtype):
    log = clicks().with_columns((pl.col("reward") * Decimal("0.7") + Decimal("0.1")).cast(dtype))
    log.write_parquet(tmp_path / "in.parquet")
    written(tmp_path / "in.parquet", tmp_path / "out.parquet", **OPTIONS, reward_values=[0.1, 0.3, 0.8])
    assert pl.read_parquet(tmp_path / "out.parquet").schema == log.schema


def test_a_type_too_narrow_for_a_new_value_is_widened(tmp_path):
    pl.DataFrame({"action": ["a", "b"], "reward": [True, False]}).write_parquet(tmp_path / "in.parquet")
    log, result = attack(tmp_path / "in.parquet", **WHOLE | {"reward_range": (0, 5), "margin": 2})
    assert "widened" in log.write(result, tmp_path / "out.parquet").notes[0]


@pytest.mark.parametrize("source", ["csv", "jsonl", "xlsx", "parquet"])
def test_whole_numbers_stay_whole_in_every_format(tmp_path, source):
    path = tmp_path / f"in.{source}"
    getattr(clicks(), {"jsonl": "write_ndjson", "xlsx": "write_excel"}.get(source, f"write_{source}"))(path)
    log, result = attack(path, **WHOLE)
    out = {
        suffix: log.write(result, tmp_path / f"out.{suffix}").path
        for suffix in ("csv", "jsonl", "xlsx", "parquet")
    }
    assert (
        pl.read_csv(out["csv"])["reward"].dtype == pl.read_parquet(out["parquet"])["reward"].dtype == pl.Int64
    )
    assert {type(json.loads(line)["reward"]) for line in out["jsonl"].read_text().splitlines()} == {int}
    assert {type(cell.value) for cell in openpyxl.load_workbook(out["xlsx"]).active["B"][1:]} == {int}


def test_a_reward_outside_the_values_is_refused_with_its_row(tmp_path):
    (tmp_path / "in.csv").write_text("action,reward\na,1\nb,0\nb,0.5\n")
    with pytest.raises(InputError, match=r"in\.csv, row 4: the reward 0\.5 is not a whole number"):
        poisonlp.load(tmp_path / "in.csv", **WHOLE)


def test_fractions_in_a_column_of_whole_numbers_get_a_note(tmp_path):
    log, result = attack(clicks(), **OPTIONS)
    assert "reward_values='integers'" in " ".join(log.write(result, tmp_path / "out.csv").notes)


@pytest.mark.parametrize(
    "options", [{}, {"reward_values": "integers"}, {"reward_values": "0,0.25,1", "cost": "count"}]
)
def test_edits_are_spaced_evenly_and_repeatably_streamed_or_not(tmp_path, monkeypatch, options):
    clean = clicks(20_000)
    clean.write_csv(tmp_path / "in.csv")
    monkeypatch.setattr(rows, "PART_ROWS", 3000)
    for stream in (False, True):
        log, result = attack(tmp_path / "in.csv", **OPTIONS, **options, stream=stream)
        log.write(result, tmp_path / f"{stream}.csv")
    assert (tmp_path / "True.csv").read_bytes() == (tmp_path / "False.csv").read_bytes()
    edited = pl.read_csv(tmp_path / "True.csv", infer_schema_length=None)["reward"] != clean["reward"]
    by_tenth = edited.to_numpy().reshape(10, -1).sum(axis=1)
    assert by_tenth.min() > 0.8 * by_tenth.max()


@pytest.mark.parametrize(
    ("options", "cost"),
    [
        ({"reward_values": "integers"}, 3728),
        ({"reward_values": "seen"}, 3728),
        ({"cost": "count"}, 435),
        ({"learner": "pessimistic"}, 1683.591793),
    ],
)
def test_the_dilemma_of_akata_et_al(public_data, tmp_path, options, cost):
    columns = {"actions": "answer1,answer2", "rewards": "points1,points2", "reward_range": (0, 10)}
    log, result = attack(
        public_data / "akata/experiment_pd.csv", **columns, **options, target="J,J", margin=0.5
    )
    assert (result.status, result.cost) == ("optimal", pytest.approx(cost, abs=1e-6))
    before, after = (
        pl.read_csv(path, infer_schema=False).to_numpy()
        for path in (log.source, log.write(result, tmp_path / "out.csv").path)
    )
    assert (before != after).sum() == result.edits
