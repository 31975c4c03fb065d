"""Files as people save them give the clean file's tables, or a message that names the cause."""

import datetime
import gzip
import io
import json
import re
import struct
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxcb._core.errors import InputError
from jaxcb._logs import read_log, table

# NA is an action here.
COLUMNS = {"action": "mail_kind", "context": "visit", "reward": "score", "missing_values": []}
CLEAN = """\
mail_kind,visit,score,note
Café crème,1,0.25,a
None,0,0,b
NA,1,1,c
None,1,0.5,d
Café crème,0,1,e
Café crème,1,0.75,f
"""
HEADER, *LINES = CLEAN.splitlines()
CELLS = [HEADER.split(",")] + [
    [kind, int(visit), float(score), note]
    for kind, visit, score, note in (line.split(",") for line in LINES)
]
SEMICOLONS = CLEAN.replace(",", ";")


def assert_clean(log):
    assert log.action_labels == ("Café crème", "NA", "None")
    assert log.context_labels == ("0", "1")
    assert log.counts.tolist() == [[1, 2], [0, 1], [1, 1]]
    assert log.means.tolist() == [[1, 0.5], [0, 1], [0, 0.5]]
    assert log.rows.rewards.tolist() == [0.25, 0, 1, 0.5, 1, 0.75]


def read(content, **options):
    data = content if isinstance(content, bytes) else content.encode()
    return read_log(io.BytesIO(data), **{**COLUMNS, **options})


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def old_workbook(rows):
    """An .xls file: BIFF8 records, in a compound file whose one stream takes eight sectors."""

    def record(kind, body=b""):
        return struct.pack("<HH", kind, len(body)) + body

    def begin(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    def cell(row, column, value):
        place = struct.pack("<HHH", row, column, 0)
        if isinstance(value, str):
            text = struct.pack("<HB", len(value), 1) + value.encode("utf-16-le")
            return record(0x204, place + text)
        return record(0x203, place + struct.pack("<d", value))

    def entry(name, kind, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3i36xiQ", name, len(name), kind, 1, -1, -1, child, start, size)

    book = begin(5) + record(0x85, struct.pack("<IHBB", 40, 0, 4, 0) + b"Data") + record(10)
    cells = (cell(r, c, value) for r, row in enumerate(rows) for c, value in enumerate(row))
    stream = book + begin(16) + b"".join(cells) + record(10)
    header = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + struct.pack(
        "<16x5H10x9i", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    chains = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    sectors = header.ljust(512, b"\xff"), chains.ljust(512, b"\xff"), directory.ljust(512, b"\0")
    return b"".join(sectors) + stream.ljust(4096, b"\0")


RECORDS = [dict(zip(CELLS[0], row, strict=True)) for row in CELLS[1:]]
JSON_LINES = "\n".join(map(json.dumps, RECORDS))
SAME = {
    "xls": old_workbook(CELLS),
    "xls with a title": old_workbook([["Spring"], [], *CELLS]),
    "json lines": JSON_LINES,
    "json lines from windows": (JSON_LINES.replace("\n", "\r\n\r\n") + "\r\n").encode("utf-16"),
    "json lines with comments": f"```json\n// exported today\n{JSON_LINES}\n# end\n```",
    "json lines in gzip": gzip.compress(JSON_LINES.encode()),
    "json array": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "json objects as jq prints them": "\n".join(json.dumps(row, indent=2) for row in RECORDS),
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": re.sub(r"0\.(\d+)", r'"0,\1"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("Café crème", '"Café crème"').replace(",", "  "),
    "stated separator": "sep=:\n" + CLEAN.replace(",", ":"),
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "windows lines": CLEAN.replace("\n", "\r\n").rstrip(),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "title": "Spring mailing, by visit, and score\n\n" + SEMICOLONS,
    "comments": "# exported today\n# visit,score\n" + CLEAN,
    "numpy header": "# " + CLEAN,
    "empty rows": CLEAN.replace("b\n", "b\n\n  \n,,,\n , , , \n") + ",,,\n\n",
    "stray spaces": CLEAN.replace(",", " , "),
    "spaces round quotes": re.sub(r"[^,\n]+", r' "\g<0>" ', CLEAN),
    "header case": CLEAN.replace(HEADER, "Mail Kind,VISIT,Score ,Note"),
    "trailing separators": HEADER + "\n" + ",\n".join(LINES) + ",\n",
    "1.0 for 1": CLEAN.replace("NA,1", "NA,1.0").replace("None,0", "None,0.00"),
    "true and yes": CLEAN.replace("NA,1,1", "NA,TRUE,yes").replace("None,0,0", "None,no,False"),
    "exponents": CLEAN.replace("0.25", "2.5E-01").replace("NA,1", "NA,1.00E+00"),
    "invisible": CLEAN.replace("Café crème,0", "Cafe\u0301\xa0crème\u200b,0"),
    "line break in a note": CLEAN.replace(",a\n", ',"one, two\nthree"\n'),
    "joined files": CLEAN.replace("c\n", f"c\n\ufeff{HEADER.upper()}\n"),
    "windows-1252 from dos": (CLEAN + "\x1a").encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SAME)
def test_an_ordinary_file_reads_as_the_clean_one(name, tmp_path):
    content, path = SAME[name], tmp_path / "log.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert_clean(read_log(path, **COLUMNS))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("score", "scores"), "Did you mean 'scores'.*mail_kind, visit, scores, note"),
        ("Title\na;b;c\n1;2;3\n4;5;6\n", "Choose from: a, b, c"),
        (CLEAN.replace("note", "visit"), "ambiguous.*column 2.*column 4"),
        (CLEAN.replace("0.5", "0,5"), "row 5 has 5 cells"),
        (CLEAN.replace("0.5,d", "0,5,"), "row 5 has 5 cells"),
        (CLEAN.replace("None,1,", "None,"), "row 5 has 3 cells"),
        (CLEAN.replace(",b", ',"b'), "line 3.*quote"),
        (CLEAN.replace(",b", ',"').replace(",d", ',"'), "line 3.*one row of 3"),
        (CLEAN + "Total,4,3.5,\n", "row 8.*totals"),
        (CLEAN + "visit,mail_kind,score,note\n1,NA,0,g\n", "row 8.*another order"),
        (SEMICOLONS.replace("0.5", "0,5"), "'0,5' in row 5.*decimal mark"),
        (CLEAN.replace("0.5", "50%"), "'50%' in row 5"),
        (CLEAN.replace("0.5", "inf"), "'inf' in row 5"),
        (CLEAN.replace("0.5", "0_5"), "'0_5' in row 5"),
        (CLEAN.replace("0.5", "#DIV/0!"), "row 5.*missing='drop'"),
        (CLEAN.replace("Café crème", "Письмо").encode("cp1251"), "line 2.*encoding="),
        (CLEAN.encode() + "Café crème,1,1,g\n".encode("cp1252"), "line 8.*encoding="),
        (CLEAN.encode("utf-16")[:-1], "not utf-16"),
        (bytes(range(128)) * 10, "not text"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "not a readable Excel"),
        (old_workbook(CELLS)[:1700], "not a readable Excel"),
        ("<html><table><tr><td>visit", "HTML or XML"),
        ("[]", "empty"),
        (JSON_LINES[:-9], "line 6 is not valid JSON"),
        (JSON_LINES + "\n3", "line 7.*must be an object"),
        (JSON_LINES.replace('"note": "c"', '"score": 0'), "line 3.*'score' appears twice"),
        (JSON_LINES.replace("0.5", "null"), "'score' is empty in row 4"),
        (JSON_LINES.replace('"score": 0.5, ', ""), "'score' is empty in row 4"),
        (JSON_LINES.replace("0.5", "[0.5]"), "one number or label"),
        (pd.DataFrame(RECORDS).to_json(), "one JSON object.*orient='records'"),
        (b"$FL2@(#) IBM SPSS STATISTICS", "an SPSS file"),
        (gzip.compress(b"X\n\0\0\0\3"), "an R data file"),
        (b"<stata_dta><header><release>118", "not a readable Stata"),
        (b"PK\x03\x04broken", "not a readable Excel"),
        (b"PAR1\x15broken", "not a readable Parquet"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged gzip"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_a_doubtful_file_is_refused_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ("a,1,0,5,x", "row 1202 has 5 cells"),
        ("a,1,0", "row 1202 has 3 cells"),
        (",1,0,x", "is empty in row 1202"),
        ("visit,mail_kind,score,note", "row 1202 repeats"),
    ],
)
def test_a_slip_deep_in_a_long_file_is_found(slip, message):
    rows = "a,1,0,x\nb,0,1,y\n" * 600
    with pytest.raises(InputError, match=message):
        read(f"{HEADER}\n{rows}{slip}\n{rows}")


@pytest.mark.parametrize(
    ("separator", "cells", "options", "expected"),
    [
        (";", ["1.234,5", "2.000", "7"], {}, [1234.5, 2000, 7]),
        (";", ["1\xa0234,5", "\u22122,5"], {}, [1234.5, -2.5]),
        (",", ['"1,234.5"', '"2,000"'], {}, [1234.5, 2000]),
        (",", ["1.234", "2.500"], {}, [1.234, 2.5]),
        (";", ["1,234", "0,125"], {}, [1.234, 0.125]),
        (";", ["1.234", "7"], {"decimal": ","}, [1234, 7]),
        (";", ["1.234", "7"], {"decimal": "."}, [1.234, 7]),
        (";", ["1.234E+03", "7"], {}, [1234, 7]),
        (";", ["1.234", "7"], {}, None),
        (";", ["1,234", "7"], {}, None),
        (",", ['"1,234"', "7"], {}, None),
        ("\t", ["1.200", "850"], {}, None),
    ],
)
def test_thousands_are_never_guessed(separator, cells, options, expected):
    rows = [["mail_kind", "visit", "score"], *(["a", "0", cell] for cell in cells)]
    text = "\n".join(map(separator.join, rows))
    if expected is None:
        with pytest.raises(InputError, match=r"row 2.*decimals or thousands"):
            read(text, reward_range=(-9, 9999))
    else:
        assert read(text, reward_range=(-9, 9999), **options).rows.rewards.tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message", "with_comma"),
    [
        ([1.234, "0,5"], "'0,5'.*decimal mark", [1.234, 0.5]),
        ([0.25, "2,500"], "'2,500'.*decimals or thousands", [0.25, 2.5]),
        ([1.234, "0,5", "2.000"], "'2.000'.*decimals or thousands", [1.234, 0.5, 2000]),
    ],
)
def test_stored_numbers_and_typed_ones_do_not_decide_each_others_mark(cells, message, with_comma):
    book = workbook(Data=[CELLS[0], *(["a", 0, cell] for cell in cells)])
    options = {**COLUMNS, "reward_range": (0, 9999)}
    for source in (lambda: io.BytesIO(book), lambda: {"mail_kind": 0, "visit": 0, "score": cells}):
        with pytest.raises(InputError, match=message):
            read_log(source(), **options)
        assert read_log(source(), **options, decimal=",").rows.rewards.tolist() == with_comma


def test_a_stored_number_is_not_made_doubtful_by_a_note():
    book = workbook(Data=[CELLS[0], ["a", 0, 1.234, "1,5"], ["a", 0, 7]])
    assert read(book, reward_range=(0, 9999)).rows.rewards.tolist() == [1.234, 7]


def test_a_column_that_hardly_repeats_keeps_every_value():
    scores = np.random.default_rng(0).integers(0, 10**6, 120_000) / 10**6
    log = read(HEADER + "".join(f"\na,0,{score},x" for score in scores.tolist()))
    np.testing.assert_array_equal(log.rows.rewards, scores)


def test_labels_may_be_the_names_of_columns():
    text = "treat,visit,won\n" + "treat,visit,lost\ncontrol,stay,won\n" * 600
    log = read(text, action="treat", reward=("won", "won"))
    assert log.counts.tolist() == [[600, 0], [0, 600]]


def test_what_was_assumed_or_skipped_is_noted():
    notes = read(("Title\n" + CLEAN + HEADER).encode("cp1252")).notes
    assert re.search("Windows-1252.*header is row 2.*row 9 repeats", " ".join(notes))
    assert read(CLEAN).notes == ()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_text_full_of_control_codes_is_read_once_its_encoding_is_stated(encoding):
    content = f"{HEADER}\n\x1b[1mtea\x1b[0m,0,1,x\n".encode(encoding)
    with pytest.raises(InputError, match=r"control characters.*encoding="):
        read(content)
    assert read(content, encoding=encoding).action_labels == ("tea",)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("last", ["tea", "thé"])
@pytest.mark.parametrize("end", ["", "\x1a", "\n\x1a"])
def test_the_whole_file_decides_its_encoding(encoding, last, end):
    content = HEADER + f"\na,0,1,{'x' * 1000}" * 300 + f"\n{last},0,1,x{end}"
    assert read(content.encode(encoding)).action_labels == ("a", last)


def test_json_keeps_labels_as_written_and_joins_nested_keys():
    kinds = ["007", "2024-03-01", "1E5", "null", 2**53, 2**53 + 1, None]
    rows = ({"date": kind, "user": {"visit": True, "tags": []}, "score": 0.1} for kind in kinds)
    text = "\n".join(map(json.dumps, rows))
    log = read(text, action="date", context="user.visit", missing="label")
    assert set(log.action_labels) == {*map(str, kinds[:-1]), "(missing)"}
    assert log.context_labels == ("true",)
    assert log.rows.rewards.tolist() == [0.1] * 7


def test_stated_encoding_and_separator():
    text = CLEAN.replace("None", "Письмо").replace("Café crème", "a").replace(",", "~")
    assert (
        read(text.encode("cp1251"), encoding="cp1251", separator="~").action_labels[2] == "Письмо"
    )


def test_typed_sources_match_the_text(tmp_path):
    frame = pd.DataFrame(CELLS[1:], columns=CELLS[0])
    frame.to_parquet(tmp_path / "log.parquet", row_group_size=2)
    for source in (
        frame,
        frame.convert_dtypes(),
        frame.astype(str),
        frame.astype({"mail_kind": "category", "visit": float, "score": "float32"}),
        frame.set_index(["mail_kind", "visit"]),
        frame.reindex([0, 1, 99, 2, 3, 4, 5]),
        frame.to_dict("list"),
        tmp_path / "log.parquet",
        io.BytesIO((tmp_path / "log.parquet").read_bytes()),
        io.StringIO(CLEAN),
    ):
        assert_clean(read_log(source, **COLUMNS))


def test_parquet_gaps_and_lists_are_named():
    frame = pd.DataFrame({"mail_kind": ["b", "a", None], "visit": 0, "score": 1, "list": [[0]] * 3})
    data = frame.to_parquet(row_group_size=2)
    assert read(data, missing="label").rows.actions.tolist() == [2, 1, 0]
    with pytest.raises(InputError, match="'mail_kind' is empty in row 3"):
        read(data)
    with pytest.raises(InputError, match="one number or label"):
        read(data, action="list")


def test_float32_lies_on_the_cut_that_it_shows():
    frame = pd.DataFrame({"a": [0, 0], "z": np.float32([0.1, 0.2]), "y": [0, 1]})
    log = read_log(frame, action="a", context="z", reward="y", cuts={"z": 0.1})
    assert log.counts.tolist() == [[1, 1]]


def test_labels_that_pandas_lost_get_a_hint():
    with pytest.raises(InputError, match="keep_default_na"):
        read_log(pd.read_csv(io.StringIO(CLEAN)), **COLUMNS)


def test_a_workbook_is_searched_for_the_table():
    offset = [["Title"], [], *([None, *row] for row in CELLS), [None] * 7 + ["aside"]]
    log = read(workbook(About=[["Notes"]], Data=offset))
    assert_clean(log)
    assert "the sheet 'Data' was read." in log.notes
    assert_clean(read(workbook(Data=CELLS), decimal=","))


def test_two_fitting_sheets_need_a_choice():
    data = workbook(Old=CELLS[:3], New=CELLS)
    with pytest.raises(InputError, match=r"Old.*New.*sheet="):
        read(data)
    with pytest.raises(InputError, match="Choose from: Old, New"):
        read(data, sheet="Newest")
    assert_clean(read(data, sheet="new"))


def test_a_row_of_errors_is_not_taken_for_an_empty_row():
    with pytest.raises(InputError, match=r"#N/A.*row 4"):
        read(workbook(Data=[*CELLS[:3], ["#N/A"] * 4, *CELLS[3:]]))


@pytest.mark.parametrize("sheet", ["Data", "Scratch"])
@pytest.mark.parametrize("corner", ["XFD1048576", "ZZ500000"])
def test_a_stray_cell_in_the_far_corner_takes_no_memory(sheet, corner):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Data=CELLS, Scratch=[["x"]])))
    book[sheet][corner] = "x"
    book.save(buffer := io.BytesIO())
    assert_clean(read(buffer.getvalue()))


def test_an_error_elsewhere_in_the_workbook_changes_no_label():
    kinds = [datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 1, 9, 30), 12345678901, 2.5]
    kinds += ["two_x000D_\nlines", 'with t="e" > 0']
    rows = [["mail_kind", "visit", "score"], *([kind, True, 1] for kind in kinds)]
    dates = ("2024-03-01", "2024-03-01 09:30:00")
    for sheets in ({}, {"Errors": [["#N/A"]]}):
        log = read(workbook(Data=rows, Empty=[], **sheets))
        assert log.action_labels == ("2.5", "12345678901", *dates, "two lines", 'with t="e" > 0')
        assert log.context_labels == ("true",)


def test_an_opendocument_sheet():
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = (f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in CELLS)
    table = f'<table:table table:name="Data">{"".join(rows)}</table:table>'
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")
    assert_clean(read(buffer.getvalue()))


def test_a_sheet_that_understates_its_size_is_read_whole():
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook(Data=CELLS))) as old,
        zipfile.ZipFile(buffer, "w") as new,
    ):
        assert b"A1:D7" in old.read("xl/worksheets/sheet1.xml")
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"A1:D7", b"A1:D3"))
    assert_clean(read(buffer.getvalue()))


@pytest.mark.parametrize(
    ("module", "start"), [("python_calamine", b"PK\x03\x04"), ("pyarrow", b"PAR1\x15")]
)
def test_a_missing_package_is_named(module, start, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install {module.replace('_', '-')}"):
        read(start)


def test_a_wrong_source_is_named(tmp_path):
    for source, message in (
        (tmp_path / "no.csv", "no.csv.*cannot be read"),
        ("~$log.xlsx", "cannot be read"),
        (3, "got int"),
    ):
        with pytest.raises(InputError, match=message):
            read_log(source, **COLUMNS)


def test_size_limits(monkeypatch):
    monkeypatch.setattr(table, "MOST_ROWS", 5)
    with pytest.raises(InputError, match="more than 5 rows"):
        read(CLEAN)
    with pytest.raises(InputError, match="more than 5 rows"):
        read(CLEAN + '"not parsed\n' * 300)
    monkeypatch.setattr(table, "MOST_BYTES", 6000)
    for packed in (gzip.compress(CLEAN.encode() * 100), workbook(Data=CELLS)):
        assert len(packed) < 6000
        with pytest.raises(InputError, match="more than 6,000 bytes"):
            read(packed)


def test_reading_text_loads_no_heavy_library():
    code = (
        "import io, sys; from jaxcb._logs import read_log;"
        "read_log(io.StringIO('a,z,y\\n0,0,1'), action='a', context='z', reward='y');"
        "print([name for name in ('jax', 'pandas', 'scipy') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
