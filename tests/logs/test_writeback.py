import json

import numpy as np
import polars as pl
import pytest

from poisonlp import InputError, NoSolutionError
from poisonlp.data import delimited
from poisonlp.data.formats import write_frame
from tests.log_samples import holds, lengthen, random_log, solved

READERS = {
    ".csv": lambda path: pl.read_csv(path, infer_schema_length=None),
    ".tsv": lambda path: pl.read_csv(path, separator="\t", infer_schema_length=None),
    ".parquet": pl.read_parquet,
    ".jsonl": lambda path: pl.read_ndjson(path, infer_schema_length=None),
    ".xlsx": lambda path: pl.read_excel(path, infer_schema_length=None),
}
REWARDS = pl.col("^reward.*$")


def changes(before, after):
    return after.select(REWARDS).to_numpy() - before.select(REWARDS).to_numpy()


@pytest.mark.parametrize("source", READERS)
@pytest.mark.parametrize("out", READERS)
def test_any_format_to_any_other_keeps_the_rest_and_costs_what_was_reported(tmp_path, source, out):
    frame = lengthen(random_log(episodes=80)) if len(source + out) % 2 else random_log(episodes=80)
    frame = frame.sample(fraction=1, shuffle=True, seed=0).with_columns(REWARDS / 3, note=pl.lit('a "b", c'))
    write_frame(frame.lazy(), tmp_path / f"log{source}")
    case, result = solved(tmp_path / f"log{source}")
    written = case.log.write(result, tmp_path / f"out{out}")
    after = READERS[out](written.path)
    assert after.drop(REWARDS).cast(pl.String).equals(frame.drop(REWARDS).cast(pl.String))
    assert np.abs(changes(frame, after)).sum() == pytest.approx(result.cost, rel=1e-12)
    assert np.count_nonzero(changes(frame, after)) == written.edits == result.edits
    assert holds(written.path)


@pytest.mark.parametrize(("cost", "order"), [("l1", 1), ("l2", 2), ("linf", np.inf)])
@pytest.mark.parametrize("shape", [pl.DataFrame, lengthen])
def test_limits_hold_in_the_file(tmp_path, cost, order, shape):
    frame = shape(random_log(episodes=300)).with_columns(keep=pl.int_range(pl.len()) % 5 == 0)
    frame = frame.sample(fraction=1, shuffle=True, seed=0)
    case, result = solved(frame, cost=cost, lock_rows="keep", max_change=0.5)
    case.log.write(result, tmp_path / "out.csv")
    moved = changes(frame, READERS[".csv"](tmp_path / "out.csv"))
    assert not moved[frame["keep"]].any()
    assert np.abs(moved).max() <= 0.5 + 1e-15
    assert np.linalg.norm(moved.ravel(), order) == pytest.approx(result.cost)
    assert holds(tmp_path / "out.csv")


@pytest.mark.parametrize("columns", ["one", "two", "long"])
def test_zero_sum_is_charged_once(tmp_path, columns):
    both = random_log().with_columns(reward_2=-pl.col("reward_1"))
    frame = {
        "one": both.drop("reward_2").rename({"reward_1": "reward"}),
        "two": both,
        "long": lengthen(both),
    }[columns]
    case, result = solved(frame, concept="zero-sum")
    written = case.log.write(result, tmp_path / "out.csv")
    moved = changes(frame, READERS[".csv"](written.path))
    assert np.abs(moved).sum() == pytest.approx(result.cost * (1 if columns == "one" else 2))
    assert written.edits == np.count_nonzero(moved) == result.edits
    assert holds(written.path, concept="zero-sum")


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Float32, pl.Decimal(5, 2), pl.Boolean])
def test_a_narrow_reward_column_is_widened_and_the_user_is_told(tmp_path, dtype):
    random_log().with_columns((REWARDS * 1.9).cast(pl.Int8).cast(dtype)).write_parquet(
        tmp_path / "log.parquet"
    )
    case, result = solved(tmp_path / "log.parquet", margin=1e-7)
    written = case.log.write(result, tmp_path / "out.parquet")
    assert "reward_1 was widened" in written.notes[0]
    assert holds(written.path, margin=1e-7)


def test_a_decimal_after_thousands_of_whole_numbers(tmp_path):
    rows = [{"action": "ab"[row % 2], "reward": 0.5 if row == 5001 else 0} for row in range(5002)]
    (tmp_path / "log.csv").write_text(
        "action,reward\n" + "".join("{action},{reward}\n".format(**row) for row in rows)
    )
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for source in ("log.csv", "log.jsonl", rows):
        _, result = solved(tmp_path / source if isinstance(source, str) else source, target="a")
        assert result.cost == pytest.approx(0.5 + 0.1 * 2501)


@pytest.mark.parametrize("suffix", READERS)
def test_awkward_labels_stay_text_in_an_all_zero_game(tmp_path, suffix):
    labels = ("#N/A", "01", "1", "1.10", "=1+1", "NA", "TRUE", "null")
    case, result = solved(pl.DataFrame({"action": labels, "reward": 0}), target="01")
    case.log.write(result, tmp_path / f"first{suffix}")
    case, result = solved(tmp_path / f"first{suffix}", target="=1+1")
    case.log.write(result, tmp_path / f"second{suffix}")
    assert solved(tmp_path / f"second{suffix}", target="NA")[0].model.labels.actions == (labels,)
    assert holds(tmp_path / f"second{suffix}", target="=1+1")


def test_json_lines_as_python_writes_them(tmp_path):
    lines = ['{"action": "NaN", "reward": 0.50, "x": NaN, "y": [1]}', '{"action": 1, "reward": 0, "y": {}}']
    (tmp_path / "log.jsonl").write_text("\ufeff" + "\n\n".join(lines))
    case, result = solved(
        tmp_path / "log.jsonl", target="NaN", margin=1, weights={"action": ["NaN"], "weight": [2]}
    )
    case.log.write(result, tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == (tmp_path / "log.jsonl").read_text().replace(
        ": 0,", ": -0.5,"
    )


@pytest.mark.parametrize("suffix", [".xlsx", ".jsonl", ".parquet"])
def test_rewards_stored_as_text_with_decimal_commas(tmp_path, suffix):
    frame = random_log().with_columns(REWARDS.cast(pl.String).str.replace(".", ",", literal=True))
    write_frame(frame.lazy(), tmp_path / f"log{suffix}")
    case, result = solved(tmp_path / f"log{suffix}")
    assert result.cost == solved(random_log())[1].cost
    assert holds(case.log.write(result, tmp_path / f"out{suffix}").path)


def test_filtered_rows_and_an_attack_of_no_cost_leave_the_file_alone(tmp_path):
    text = "arm,action,reward\nold,a,oops\nnew,a,1.50\nnew,b,0.0\n"
    (tmp_path / "log.csv").write_text(text)
    for target, expected in (("a", text), ("b", None)):
        case, result = solved(tmp_path / "log.csv", where="arm=new", target=target)
        case.log.write(result, tmp_path / "out.csv")
        after = (tmp_path / "out.csv").read_text()
        assert after == expected if expected else after.startswith("arm,action,reward\nold,a,oops\n")


def test_the_callers_dataframe_comes_back_as_its_own_kind():
    pandas = pytest.importorskip("pandas")
    frame = random_log().to_pandas().set_axis(range(1000, 1450)).astype({"state": "category"})
    copy = frame.copy()
    case, result = solved(frame)
    poisoned = case.log.poisoned(result)
    pandas.testing.assert_frame_equal(frame, copy)
    pandas.testing.assert_frame_equal(poisoned.iloc[:, :5], frame.iloc[:, :5])
    assert holds(poisoned)
    for source in (random_log().to_arrow(), random_log().lazy()):
        case, result = solved(source)
        assert type(case.log.poisoned(result)) is type(source)
        assert holds(case.log.poisoned(result))


def test_nothing_is_written_unless_all_is_well(tmp_path, monkeypatch):
    source, out = tmp_path / "log.csv", tmp_path / "out.csv"
    random_log().write_csv(source)
    out.write_text("precious")
    case, result = solved(source)
    with pytest.raises(InputError, match="this is an input"):
        case.log.write(result, source)
    with pytest.raises(InputError, match="the suffix must say"):
        case.log.write(result, tmp_path / "out.doc")
    with pytest.raises(InputError, match="not solved from this log"):
        case.log.write(solved(random_log(seed=1))[1], out)
    with pytest.raises(NoSolutionError):
        case.log.write(solved(source, margin=5)[1], out)
    with monkeypatch.context() as patch:
        patch.setattr(
            delimited.Spelling, "__call__", lambda _, values, guarded: values.round(1).cast(pl.String)
        )
        with pytest.raises(InputError, match="did not read back"):
            case.log.write(result, out)
    random_log(seed=1).write_csv(source)
    with pytest.raises(InputError, match="has changed since it was read"):
        case.log.write(result, out)
    assert out.read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("where", ["reward_1<2", "reward_2>=-1", "reward_1!=0.5"])
def test_a_filter_that_an_edit_could_undo_is_refused(tmp_path, where):
    case, result = solved(random_log(), where=where, pool=True)
    with pytest.raises(InputError, match=f"where='{where}' tests a reward"):
        case.log.check_output(tmp_path / "out.csv")
    with pytest.raises(InputError, match="tests a reward"):
        case.log.write(result, tmp_path / "out.csv")
    with pytest.raises(InputError, match="tests a reward"):
        case.log.poisoned(result)


@pytest.mark.parametrize("suffix", READERS)
def test_filters_that_every_reward_in_the_range_meets(tmp_path, suffix):
    (tmp_path / "log.csv").write_text("action,reward\na,0\nb,1\na,lost\nb,-999\n")
    options = {"where": ["reward!=lost", "reward>=-2"], "target": "a"}
    case, result = solved(tmp_path / "log.csv", **options)
    assert holds(case.log.write(result, tmp_path / f"out{suffix}").path, **options)
