import csv
import io
import re

import numpy as np
import polars as pl
import pytest

from poisonlp import InputError, read_log
from poisonlp.data import delimited
from tests.log_samples import CASES, EXACT, exact_cost, holds, random_log, solved, statistics

FRAME = random_log(episodes=80).with_columns(pl.col("state").replace("s1", "café"), note=pl.lit("ok"))
CLEAN = FRAME.write_csv()
HEADER, BODY = CLEAN.split("\n", 1)
VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": FRAME.write_csv(decimal_comma=True),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crlf after a reward": FRAME.drop("note").write_csv(line_terminator="\r\n"),
    "no last newline": FRAME.drop("note").write_csv().strip(),
    "titles": "sep=,\nAction log, spring; draft\n,,,\n\n" + CLEAN,
    "empty rows": HEADER + "\n\n" + BODY.replace("\n7,", "\n,,,,,,,\n  \n7,") + "\n\n",
    "capitals and spaces": HEADER.title().replace("_", " ").replace(",", " , ") + "\n" + BODY,
    "padding": CLEAN.replace(",", ", "),
    "all quoted": FRAME.write_csv(quote_style="always"),
    "quoted breaks": CLEAN.replace("ok", '"a,""b""\nc"'),
    "inch marks": CLEAN.replace("ok", '5" disk', 3),
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "short rows": CLEAN.replace(",ok", "", 50),
    "typographic minus": CLEAN.replace("-", "−"),
}
SAVED = [pytest.param(text, "utf-8", id=name) for name, text in VARIANTS.items()] + [
    pytest.param(CLEAN, encoding, id=encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")
]


@pytest.mark.parametrize(("text", "encoding"), SAVED)
def test_a_file_as_saved_reads_like_the_clean_one_and_only_rewards_change(
    tmp_path, monkeypatch, text, encoding
):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 1000)
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    case, result = solved(tmp_path / "log.csv")
    assert statistics(case.model) == statistics(solved(FRAME)[0].model)
    written = case.log.write(result, tmp_path / "out.csv")
    assert holds(written.path)

    after, separator = written.path.read_bytes().decode(encoding), case.log.table.separator
    assert written.path.read_bytes()[:4] == text.encode(encoding)[:4]
    assert re.findall("[\r\n]+", after) == re.findall("[\r\n]+", text)
    old, new = (
        [cell for row in csv.reader(io.StringIO(each, newline=""), delimiter=separator) for cell in row]
        for each in (text, after)
    )
    assert sum(a != b for a, b in zip(old, new, strict=True)) == written.edits
    assert len(set(text.splitlines()) - set(after.splitlines())) <= written.edits
    assert ("." in after) == ("." in text)


@pytest.mark.parametrize(
    ("cells", "decimal", "total"),
    [
        (("1,234", "0,5"), None, 1.734),
        (("1,234", "0.5"), None, 1234.5),
        (("1.234", "0,5"), None, 1234.5),
        (("1.234,5", "1"), None, 1235.5),
        (("1 234,5", "1"), None, 1235.5),
        (("1,234,567", "1"), None, 1234568),
        (("1,234", "1"), ",", 2.234),
        (("1,234", "1"), ".", 1235),
        (("1,234", "1"), None, None),
        (("1.234", "1"), None, None),
        (("1,23", "1"), ".", None),
    ],
)
def test_thousands_and_decimals_are_proven_or_refused(tmp_path, cells, decimal, total):
    (tmp_path / "log.csv").write_text("action;reward\na;{}\nb;{}\n".format(*cells))
    if total is None:
        with pytest.raises(InputError, match=f"row 2: reward is '{cells[0]}'"):
            read_log(tmp_path / "log.csv", decimal=decimal)
    else:
        model = read_log(tmp_path / "log.csv", decimal=decimal).model(reward_range=(0, 1e7))
        assert model.rewards.sum() == pytest.approx(total)


def test_new_numbers_are_never_ambiguous_and_follow_the_other_columns(tmp_path):
    (tmp_path / "log.csv").write_text("time;action;reward\n0,5;a;2\n0,7;b;2\n")
    case, result = solved(tmp_path / "log.csv", target="a", margin=0.875)
    case.log.write(result, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "time;action;reward\n0,5;a;2\n0,7;b;1,1250\n"


def test_odd_names_of_files_and_columns(tmp_path):
    (tmp_path / "log[1]*.txt").write_text("^a.*$,*,,x,x\na,1,,,\nb,2,,,\n")
    case, result = solved(tmp_path / "log[1]*.txt", actions="^a.*$", rewards="*", target="a")
    assert case.log.write(result, tmp_path / "out.txt").cost == pytest.approx(1.1)


@pytest.mark.parametrize("separator", "\t ,;")
def test_row_names_as_r_writes_them(tmp_path, separator):
    text = (CASES / "row_names.tsv").read_text().replace("\t", separator)
    (tmp_path / "log.txt").write_text(text)
    case, result = solved(tmp_path / "log.txt", **EXACT)
    assert result.cost == pytest.approx(2.8)
    copy = case.log.write(result, tmp_path / "out.txt").path
    assert re.sub(r"[\d.]+\n", "", copy.read_text()) == re.sub(r"[\d.]+\n", "", text)
    assert holds(copy, **EXACT)


def test_a_decimal_comma_in_every_row_is_not_a_row_name(tmp_path):
    (tmp_path / "log.csv").write_text("episode,action,reward\n1,0,0,5\n2,1,0,7\n")
    with pytest.raises(InputError, match="row 2: more cells than the header's 3"):
        read_log(tmp_path / "log.csv")


@pytest.mark.parametrize("separator", " ,")
def test_a_file_from_savetxt(tmp_path, separator):
    rows = [(0, step, step % 2, 0.2 if step % 2 else 0.8, 0) for step in range(8)]
    header = separator.join(["state", "step", "action", "reward", "terminated"])
    np.savetxt(tmp_path / "log.txt", rows, delimiter=separator, header=header)
    assert read_log(tmp_path / "log.txt").layout.state == ("state",)
    assert exact_cost(tmp_path / "log.txt", target=1, pool=True) == pytest.approx(2.8)
