from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter

from poisonlp import InputError, read_log
from tests.log_samples import CASES, EXACT, holds, solved


def make(path, sheets):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("About").write("A1", "Notes")
        for name in sheets:
            page = book.add_worksheet(name)
            page.write("A1", "My experiment", book.add_format({"bold": True}))
            page.write_row("B3", ["Action", "Reward", "Twice"])
            for row, (action, reward) in zip(
                (3, 4, 6), (("01", 0.1), ("=1+1", "0.5"), ("1", 1)), strict=True
            ):
                page.write_string(row, 1, action)
                page.write(row, 2, reward)
                page.write_formula(row, 3, f"=2*C{row + 1}", None, 2 * float(reward))


def test_a_rewrite_keeps_sheets_titles_formats_and_text(tmp_path):
    make(tmp_path / "log.xlsx", ["Data"])
    case, result = solved(tmp_path / "log.xlsx", target="01")
    written = case.log.write(result, tmp_path / "out.xlsx")
    book = openpyxl.load_workbook(written.path)
    assert book.sheetnames == ["About", "Data"]
    assert book["Data"]["A1"].font.bold
    assert (book["Data"]["B5"].value, book["Data"]["B5"].data_type) == ("=1+1", "s")
    assert book["Data"]["D7"].value == "=2*C7"
    assert "formulas keep their old values" in written.notes[0]
    assert holds(written.path, target="01")
    with pytest.raises(InputError, match="row 7: Reward is 1, outside"):
        case.log.model(reward_range=(0, 0.5))


def test_two_sheets_of_data_need_a_choice(tmp_path):
    make(tmp_path / "log.xlsx", ["May", "June"])
    with pytest.raises(InputError, match="May, June could each be meant"):
        read_log(tmp_path / "log.xlsx")
    case, result = solved(tmp_path / "log.xlsx", target="01", sheet="June")
    case.log.write(result, tmp_path / "out.xlsx")
    assert [holds(tmp_path / "out.xlsx", target="01", sheet=name) for name in ("May", "June")] == [
        False,
        True,
    ]


@pytest.mark.filterwarnings("ignore:Sparkline")
def test_a_rewrite_changes_no_other_part_of_the_file(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        page, chart = book.add_worksheet(), book.add_chart({"type": "line"})
        page.write_column("A1", ["action", "L", "R"])
        page.write_column("B1", ["reward", 0.8, 0.2], book.add_format({"bold": True}))
        page.add_sparkline("D1", {"range": "Sheet1!B2:B3"})
        chart.add_series({"values": "=Sheet1!$B$2:$B$3"})
        page.insert_chart("E1", chart)
    case, result = solved(tmp_path / "log.xlsx", **EXACT)
    written = case.log.write(result, tmp_path / "out.xlsx")
    assert holds(written.path, **EXACT)
    assert all(cell.font.bold for cell in openpyxl.load_workbook(written.path).active["B"])
    with ZipFile(tmp_path / "log.xlsx") as old, ZipFile(written.path) as new:
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
        assert changed == ["xl/worksheets/sheet1.xml"]
        assert new.read(changed[0]).split(b"sheetData")[::2] == old.read(changed[0]).split(b"sheetData")[::2]


def test_formulas_that_were_never_computed_are_refused_where_they_are_read(tmp_path):
    openpyxl.load_workbook(CASES / "uncomputed.xlsx").save(tmp_path / "blank.xlsx")
    for path in (CASES / "uncomputed.xlsx", tmp_path / "blank.xlsx"):
        with pytest.raises(InputError, match="row 2: reward is a formula that was never computed"):
            read_log(path)
        assert read_log(path, rewards="pts").plays == 8


def test_rewards_that_are_formulas_go_to_another_format(tmp_path):
    make(tmp_path / "log.xlsx", ["Data"])
    case, result = solved(tmp_path / "log.xlsx", target="01", rewards="Twice")
    with pytest.raises(InputError, match=r"row 4: Twice is a formula.*write \.csv"):
        case.log.check_output(tmp_path / "out.xlsx")
    assert holds(case.log.write(result, tmp_path / "out.csv").path, target="01", rewards="Twice")
