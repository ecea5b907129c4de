import openpyxl
import pytest
import xlsxwriter

from poisonlp import InputError, read_log
from tests.log_samples import holds, solved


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
    assert book["Data"]["D7"].value == 2
    assert written.notes == ("3 formulas were replaced by their saved values",)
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
