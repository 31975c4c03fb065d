"""Logs as R, SAS, Stata, databases, survey tools and dashboards write them."""

import io
import re

import pandas as pd
import pytest

import jaxcb
from jaxcb import InputError
from jaxcb._logs import LogWarning, read_log

COLUMNS = {"action": "letter", "context": "read", "reward": "gave"}
MARKS = [".", ".a", "\\N", "NULL", "NA", "N/A", "<NA>", "NaN", "(null)", "?"]
# Short letters bring 2 gifts in 3, and long ones 1 in 4.
ROWS = [
    *[["short", 1, 1], ["long", 1, 0], ["short", 0, 0], ["long", 0, 0]],
    *[["short", 1, 1], ["long", 1, 1], ["long", 0, 0]],
]
FRAME = pd.DataFrame(ROWS, columns=list(COLUMNS.values()))
MEANS = {"long": 1 / 4, "short": 2 / 3}


def text(*rows, header="letter,read,gave"):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def read(source, **options):
    return read_log(io.StringIO(source) if isinstance(source, str) else source, **COLUMNS | options)


def means(log):
    found = dict(zip(log.action_labels, (log.marginals * log.means).sum(1), strict=True))
    return pytest.approx(found)


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize(
    ("place", "options"),
    [(1, {}), (1, {"cuts": {"read": 0}}), (2, {}), (2, {"reward": ("gave", 1)})],
)
def test_a_mark_among_numbers_is_a_gap(mark, place, options):
    row = ["short", 1, 0]
    row[place] = mark
    log = text(*ROWS, row, row, row)
    where = rf"has {re.escape(repr(mark))} in row 9 \(the first of 3 such rows\)"
    with pytest.raises(InputError, match=where):
        read(log, **options)
    with pytest.warns(LogWarning, match=f"{where}: dropped"):
        assert means(read(log, missing="drop", **options)) == MEANS


@pytest.mark.parametrize("mark", MARKS)
def test_a_mark_among_outcomes_in_words_is_no_failure(mark):
    rows = [[letter, seen, ["kept", "sent"][gave]] for letter, seen, gave in ROWS]
    with pytest.warns(LogWarning, match="dropped"):
        log = read(text(*rows, ["long", 1, mark]), reward=("gave", "sent"), missing="drop")
    assert means(log) == MEANS


def test_a_mark_among_true_and_false_is_a_gap():
    rows = [[letter, ["FALSE", "TRUE"][seen], gave] for letter, seen, gave in ROWS]
    log = read(text(*rows, ["long", "NA", 1]), missing="label")
    assert log.context_labels == ("(missing)", "false", "true")


@pytest.mark.parametrize("mark", MARKS)
def test_a_mark_among_words_is_a_label_until_it_is_named(mark):
    log = text(*ROWS, [mark, 1, 1])
    with pytest.warns(LogWarning, match=re.escape(f"missing_values={[mark]} with missing='drop'")):
        assert means(read(log, missing="drop")) == MEANS | {mark: 1}
    assert means(read(log, missing_values=[])) == MEANS | {mark: 1}
    with pytest.warns(LogWarning, match="row 9: dropped"):
        assert means(read(log, missing_values=[mark], missing="drop")) == MEANS


@pytest.mark.parametrize("word", ["-", "None", "missing"])
def test_a_word_that_may_be_a_gap_is_no_failure_until_the_caller_says_so(word):
    log = text(*ROWS, *[["long", 1, word]] * 4)
    with pytest.raises(InputError, match=r"'gave'.*missing_values="):
        read(log, reward=("gave", 1))
    assert means(read(log, reward=("gave", 1), missing_values=[])) == MEANS | {"long": 1 / 8}
    with pytest.warns(LogWarning, match="dropped"):
        assert means(read(log, reward=("gave", 1), missing_values=word, missing="drop")) == MEANS
    with pytest.warns(LogWarning, match="'read'.*missing_values="):
        assert word in read(text(*ROWS, *[["long", word, 1]] * 2)).context_labels


def test_none_and_minus_are_ordinary_where_they_belong():
    log = read(text(["None", 0, "-"], [10, 1, "+"], [10, 1, "-"]), reward=("gave", "+"))
    assert means(log) == {"10": 0.5, "None": 0}


def test_a_code_for_a_gap_is_found_however_it_is_stored():
    rows = [*ROWS, ["long", -99, 1], ["short", 1, -99.0]]
    for source in (text(*rows), pd.DataFrame(rows, columns=FRAME.columns)):
        with pytest.warns(LogWarning, match="dropped"):
            assert means(read(source, missing_values=-99, missing="drop")) == MEANS


QUESTIONS = ["letter", "Did you read it?", "Will you give?"]
IDENTIFIERS = [f'"{{""ImportId"":""QID{number}""}}"' for number in range(3)]


def test_the_header_rows_of_a_survey_are_skipped():
    export = text(QUESTIONS, IDENTIFIERS, *ROWS)
    for source in (export, pd.read_csv(io.StringIO(export))):
        log = read(source)
        assert means(log) == MEANS
        assert "survey's header" in log.notes[0]


@pytest.mark.parametrize("extra", [[QUESTIONS], [["---"] * 3], [QUESTIONS, ["text", "0/1", "0/1"]]])
def test_other_header_rows_are_named(extra):
    rows = " .*".join(f"row {2 + place} has" for place in range(len(extra)))
    with pytest.warns(LogWarning, match=f"{rows}.*more of the header"):
        read(text(*extra, *ROWS), reward=("gave", 1), missing_values=[])


@pytest.mark.parametrize(
    ("separator", "quote"), [(" ", '"'), ("\t", '"'), (",", '"'), (";", '"'), (" ", ""), ("\t", "")]
)
def test_row_names_as_r_writes_them(separator, quote):
    named = ([f"'donor{n}'", f"'{a}'", z, y] for n, (a, z, y) in enumerate(ROWS))
    table = text(*named, header="'letter','read','gave'").replace(",", separator)
    table = table.replace("'", quote)
    assert means(read(table)) == MEANS
    with pytest.raises(InputError, match="row 9 has 3 cells"):
        read(f"{table}\n{separator.join(['long', '1', '1'])}")


@pytest.mark.parametrize(
    "table",
    [
        text([1, "long", 1, 0, 5], [2, "short", 1, 0, 25], header="id,letter,read,gave"),
        text(*([*row, "x"] for row in ROWS)).replace(",", "\t"),
    ],
    ids=["decimal commas", "an unnamed last column"],
)
def test_an_extra_cell_in_every_row_is_not_always_a_row_name(table):
    with pytest.raises(InputError, match="row 2 has"):
        read(table)


def test_row_names_that_a_spreadsheet_saved_again_are_queried():
    rows = [[f"donor{number}", *row] for number, row in enumerate(ROWS)]
    pd.DataFrame([[*FRAME, None], *rows]).to_excel(book := io.BytesIO(), header=False, index=False)
    for source in (text(*rows, header="letter,read,gave,"), io.BytesIO(book.getvalue())):
        with pytest.warns(LogWarning, match="row names.*move the header"):
            read(source)


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_with_value_labels_and_gaps(version, tmp_path):
    frame = pd.DataFrame([*ROWS, ["long", 1, None]], columns=FRAME.columns)
    frame = frame.astype({"letter": "category", "gave": "float32"}).assign(unused="x")
    frame.to_stata(tmp_path / "gifts.csv", version=version, write_index=False)
    with pytest.raises(InputError, match="'gave' is empty in row 8"):
        read(tmp_path / "gifts.csv")
    with pytest.raises(InputError, match="Did you mean 'gave'"):
        read(tmp_path / "gifts.csv", reward="give")
    with pytest.warns(LogWarning, match="dropped"):
        assert means(read(tmp_path / "gifts.csv", missing="drop")) == MEANS
    with pytest.raises(InputError, match="not a readable Stata"):
        read(io.BytesIO((tmp_path / "gifts.csv").read_bytes()[:300]))


TOTALS = [["short", 0, 30, 3000], ["short", 1, 90, 1000], ["long", 0, 0, 100], ["long", 1, 20, 400]]


def totals(*rows):
    return text(*rows, header="letter,read,gave,sent")


def test_successes_out_of_trials_are_the_rows_that_they_count():
    table = totals(*TOTALS, ["other", 0, 0, 0])
    log = read(table, trials="sent")
    assert means(log) == {"long": 20 / 500, "short": 120 / 4000}
    assert log.counts.tolist() == [[100, 400], [3000, 1000]]
    assert log.binary
    each = [[a, z, int(trial < won)] for a, z, won, sent in TOTALS for trial in range(sent)]
    told = [
        jaxcb.from_table(io.StringIO(source), **COLUMNS, held_out=0.3, **options).told_marginals
        for source, options in ((table, {"trials": "sent"}), (text(*each), {}))
    ]
    assert told[0].tolist() == told[1].tolist()


@pytest.mark.parametrize(
    ("separator", "mark"),
    [(",", ","), (";", "."), (";", ","), ("\t", "."), ("\t", ","), (",", " "), (";", "\u202f")],
)
def test_a_mark_in_a_count_groups_thousands(separator, mark):
    def table(*rows):
        cells = ([a, 0, *(f"{n:,}".replace(",", mark) for n in counts)] for a, *counts in rows)
        frame = pd.DataFrame(cells, columns=["letter", "read", "gave", "sent"])
        return frame.to_csv(sep=separator, index=False)

    log = read(table(["long", 1200, 48_000], ["short", 145, 725]), trials="sent")
    assert means(log) == {"long": 0.025, "short": 0.2}
    assert means(read(table(["long", 1, 2000], ["long", 0, 500]), count="sent")) == {"long": 0.8}


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ['"2,105"', '"1,000"'], 3105),
        (";", ["2.105", "1.000"], 3105),
        (",", ["2.000", "15.000"], 17),
        (",", ["1.333", "4"], "decimals or thousands"),
        (";", ["1,111", "10"], "decimals or thousands"),
        (";", ["2,105", "1.395"], "decimals or thousands"),
        (";", ["2.105", "0.5"], "a count is a whole number"),
    ],
)
def test_a_weight_is_not_taken_for_thousands(separator, cells, expected):
    rows = [["letter", "read", "gave", "sent"], *(["long", "0", "1", cell] for cell in cells)]
    table = "\n".join(map(separator.join, rows))
    if isinstance(expected, int):
        assert read(table, count="sent").observations == expected
    else:
        with pytest.raises(InputError, match=expected):
            read(table, count="sent")


@pytest.mark.parametrize(("won", "sent"), [(11, 10), (0.5, 10), (-1, 10), (1, 0)])
def test_successes_must_fit_their_trials(won, sent):
    with pytest.raises(InputError, match=r"row 6, but successes .* 'sent'"):
        read(totals(*TOTALS, ["long", 1, won, sent]), trials="sent")


@pytest.mark.parametrize("options", [{}, {"count": "sent"}])
def test_successes_taken_for_amounts_point_to_trials(options):
    with pytest.raises(InputError, match="trials="):
        read(totals(*TOTALS), **options)
    with pytest.warns(LogWarning, match="trials="):
        read(totals(*TOTALS), reward_range=(0, 90), **options)
