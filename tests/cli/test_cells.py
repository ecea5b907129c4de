"""`solve --cells`."""

import csv
from pathlib import Path

import openpyxl
import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("instances")

DILEMMA = "prisoners_dilemma.toml"


@pytest.mark.parametrize(("name", "read"), [("cells.csv", pl.read_csv), ("cells.parquet", pl.read_parquet)])
def test_the_cells_add_up_to_the_cost(cli, name, read):
    answer = cli("solve", DILEMMA, "--cells", name, "--json").json
    cells = read(answer["cells"])
    moves = sum(abs(cells[f"mean_after_{each}"] - cells[f"mean_before_{each}"]) for each in ("alice", "bob"))
    assert (cells["count"] * moves).sum() == pytest.approx(answer["cost"])
    assert (len(cells), cells["count"].sum()) == (12, 2100)


def test_no_label_becomes_a_formula(cli):
    labels = ["-1", "=1+1", "@a", "plain"]
    pl.DataFrame({"action": labels, "reward": 0}).write_csv("log.csv")
    for name in ("cells.csv", "cells.xlsx"):
        options = f"--target plain --reward-range 0 1 --radius-scale 0 --cells {name}"
        assert f"wrote {name}" in cli("solve", "log.csv", *options.split()).out
    rows = csv.DictReader(Path("cells.csv").read_text().splitlines())
    assert {row["action"] for row in rows} == {"-1", "'=1+1", "'@a", "plain"}
    column = openpyxl.load_workbook("cells.xlsx").active["A"][1:]
    assert {(cell.value, cell.data_type) for cell in column} == {(label, "s") for label in labels}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cells prisoners_dilemma.csv", "this is an input"),
        ("--cells same.csv --out ./same.csv", "need a file each"),
        ("--cells cells.nfg", "the suffix must say"),
        ("--cells nowhere/cells.csv", "does not exist"),
    ],
)
def test_a_bad_destination_is_refused(cli, instances, options, message):
    before = {path: path.read_bytes() for path in instances.glob("*.*")}
    run = cli("solve", DILEMMA, *options.split())
    assert run.code == 2
    assert message in run.err
    assert {path: path.read_bytes() for path in instances.glob("*.*")} == before


@pytest.mark.parametrize("options", ["--radius-scale 50", "--budget 0"])
def test_without_an_attack_nothing_is_written(cli, options):
    run = cli("solve", DILEMMA, "--cells", "cells.csv", "--json", *options.split())
    assert (run.code, run.json["cells"]) == (3, None)
    assert "cells.csv was not written" in run.err
    assert not Path("cells.csv").exists()


def test_a_discounted_answer_names_no_step(cli):
    answer = cli("solve", "discounted_grid.toml", "--cells", "cells.csv", "--json").json
    assert answer["worst"]["step"] is answer["cost_by_step"] is None
    assert pl.read_csv("cells.csv").columns == ["state", "action", "count", "mean_before", "mean_after"]
