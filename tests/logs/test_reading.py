"""Labels, bins, counts, gaps and rewards, against pandas and values worked out by hand."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxcb._core.errors import InputError
from jaxcb._logs import LogWarning, find_label, g_test, read_log, scarce_cells

SHARED = Path(__file__).parents[3] / "shared" / "data"


def read(rows, header="a,z,y", **options):
    text = header + "\n" + rows.replace(" / ", "\n")
    return read_log(io.StringIO(text), **{"action": "a", "context": "z", "reward": "y", **options})


def actions(*cells, **options):
    return read(" / ".join(f"{cell},0,1" for cell in cells), **options).action_labels


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public logs are not at ../shared")
@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("hillstrom", {"reward": "conversion"}),
        ("sachs_akt", {"reward": ("Akt", 3)}),
        ("jobs", {"reward": ("work1", "psyemp")}),
        (
            "papalexi_target",
            {"context": "STAT1", "reward": ("PSMB9", "<= 9"), "cuts": {"STAT1": 9, "PSMB9": [9]}},
        ),
    ],
)
def test_public_logs(case, options):
    expected = json.loads((SHARED / "expected" / "tables.json").read_text())[case]
    columns = {"action": expected["action"], "context": expected["context"]}
    log = read_log(SHARED / expected["file"], **{**columns, **options})
    assert log.action_labels == tuple(map(str, expected["actions"]))
    assert log.counts.tolist() == expected["n"]
    np.testing.assert_allclose(log.means * log.counts, expected["successes"], rtol=1e-12)
    np.testing.assert_allclose(log.marginals, expected["p_z"], rtol=1e-12)
    np.testing.assert_allclose((log.marginals * log.means).sum(1), expected["mean_y"], rtol=1e-12)
    test = g_test(log)
    found = {"G": test.statistic, "df": test.degrees_of_freedom, "p": test.chi_square_p_value}
    assert found == pytest.approx(expected["g_test"], rel=1e-8, abs=0)


def test_tables_and_law_match_pandas():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {name: rng.choice([2, 10, -1], 400) for name in ("a", "b", "y", "z")}
        | {"x": rng.choice(["p", "Q"], 400), "n": rng.integers(1, 9, 400)}
    )
    log = read_log(
        frame, action=["a", "b"], context=["x", "z"], reward="y", reward_range=(-1, 10), count="n"
    )
    long = frame.loc[frame.index.repeat(frame.n)]
    assert log.action_labels[:2] == ("a=-1, b=-1", "a=-1, b=2")
    assert log.context_values[2:4] == (("Q", "10"), ("p", "-1"))
    groups = long.groupby(["a", "b", "x", "z"]).y
    np.testing.assert_array_equal(log.counts, groups.size().to_numpy().reshape(9, 6))
    np.testing.assert_allclose(log.means, groups.mean().to_numpy().reshape(9, 6), atol=1e-14)
    for (_, rewards), start, length in zip(
        groups, log._law.starts.flat, log._law.lengths.flat, strict=True
    ):
        law, span = rewards.value_counts().sort_index(), slice(start, start + length)
        assert log._law.values[span].tolist() == law.index.tolist()
        assert log._law.cumulative[span].tolist() == (law.cumsum() / law.sum()).tolist()
    by_row = [log.action_values[code] for code in log.rows.actions]
    assert by_row == list(zip(frame.a.astype(str), frame.b.astype(str), strict=True))
    assert not log.binary


def test_thin_and_empty_cells():
    log = read("p,0,1,30 / p,1,0,29 / q,0,1,2", header="a,z,y,n", count="n")
    assert scarce_cells(log, 30) == [("q", "1", 0), ("q", "0", 2), ("p", "1", 29)]
    assert log._law.lengths.min() == 1
    assert log._law.cumulative.tolist() == [1, 1, 1, 1]
    assert log.binary
    assert log.told_marginals is None


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["10", "2", "-1", "b", "B2", "None", "NA"], ("-1", "2", "10", "B2", "NA", "None", "b")),
        (["1", "1.0", "+1", "-0.0", "0", "0.50"], ("0", "0.5", "1")),
        (["9007199254740993", "9007199254740992"], ("9007199254740992", "9007199254740993")),
        (["010", "007"], ("007", "010")),
        (["1E1", "10", "1E2"], ("10", "1E1", "1E2")),
        (["10²", "102"], ("102", "10²")),
        (["CD4+", "CD4-", "CD4"], ("CD4", "CD4+", "CD4-")),
        (["Yes", "NO", "yes"], ("no", "yes")),
        (["TRUE", "False"], ("false", "true")),
        (["TRUE", "no", "1"], ("0", "1")),
        (["nan", "roti"], ("nan", "roti")),
    ],
)
def test_labels(cells, labels):
    assert actions(*cells, missing_values=[]) == labels


@pytest.mark.parametrize(
    ("usual", "other"), [("Aa", "aa"), ("mail", "mail."), ("1", "01"), ("1.1", "1.10")]
)
def test_similar_labels_need_a_decision(usual, other):
    cells = (other, usual, usual)
    with pytest.raises(InputError, match=r"row 2.*similar_labels"):
        actions(*cells)
    assert actions(*cells, similar_labels="merge") == (usual,)
    assert set(actions(*cells, similar_labels="keep")) == {usual, other}


def test_find_label():
    assert [find_label("context", each, ("0", "1")) for each in (1.0, True, "no", 0)] == [
        1,
        1,
        0,
        0,
    ]
    assert find_label("action", " MAIL", ("call", "mail")) == 1
    for value, labels in (("AA", ("Aa", "aa")), (2, ("0", "1")), (True, ("1", "2"))):
        with pytest.raises(InputError, match="unknown action"):
            find_label("action", value, labels)


def test_cuts_include_their_upper_edge_and_empty_bins_vanish():
    log = read("p,1,0 / p,1.5,0 / p,5,1 / p,99,1", cuts={"z": [1, 5, 7.5]})
    assert log.context_labels == ("<= 1", "(1, 5]", "> 7.5")
    assert log.counts.tolist() == [[1, 2, 1]]


@pytest.mark.parametrize("bins", [2, 3, 4, [0, 0.1, 0.5, 1]])
@pytest.mark.parametrize("seed", range(3))
def test_quantiles_match_qcut_on_the_ungrouped_rows(bins, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": 0, "z": rng.normal(size=40), "y": 1, "n": rng.integers(1, 5, 40)})
    log = read_log(frame, action="a", context="z", reward="y", count="n", quantiles={"z": bins})
    levels = np.linspace(0, 1, bins + 1) if isinstance(bins, int) else np.array(bins)
    # Before version 3, pandas lets a level such as 2/3 round down past a row.
    levels[1:-1] += 1e-12
    expected = pd.qcut(frame.z.repeat(frame.n), levels, labels=False)
    assert np.repeat(log.rows.contexts, log.rows.counts).tolist() == expected.tolist()


def test_success_values():
    rows = "p,0,1.0 / p,0,2 / p,0,3 / p,0,3"
    for value, mean in ((1, 0.25), ("3", 0.5), ([2, 3.0], 0.75)):
        assert read(rows, reward=("y", value)).means.item() == mean
    assert read("p,0,Yes / p,0,no", reward=("y", True)).rows.rewards.tolist() == [1, 0]
    assert read("p,0,NA / p,0,ok", reward=("y", "NA")).rows.rewards.tolist() == [1, 0]


def test_gaps_are_dropped_or_labelled_only_on_request():
    rows = "p,0,1 / p,,0 / q,1,NA / p,1,1"
    with pytest.raises(InputError, match="'z' is empty in row 3"):
        read(rows)
    with pytest.warns(LogWarning, match="dropped") as caught:
        dropped = read(rows, missing="drop")
    assert caught[0].filename == __file__
    assert (dropped.action_labels, dropped.counts.tolist()) == (("p",), [[1, 1]])
    assert dropped.notes == (
        "column 'z' is empty in row 3: dropped.",
        "column 'y' has 'NA' in row 4: dropped.",
    )
    with pytest.raises(InputError, match="'y' has 'NA' in row 4"):
        read(rows, missing="label")
    for cuts, labels in (({}, ("0", "1")), ({"z": 0}, ("<= 0", "> 0"))):
        labelled = read(rows, reward=("y", 1), missing="label", cuts=cuts)
        assert labelled.context_labels == (*labels, "(missing)")
        assert labelled.rows.rewards.tolist() == [1, 0, 0, 1]


def test_rows_that_count_nothing_need_no_reward():
    log = read("p,0,1,3 / q,1,#DIV/0!,0", header="a,z,y,n", count="n")
    assert log.counts.tolist() == [[3]]
    assert "'0' in row 3" in log.notes[0]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("p,0,1,1 / p,0,7,1", {}, r"'7' in row 3.*\[0, 1\].*from 1 to 7.*reward_range"),
        ("p,0,7,1", {"reward_range": (0, 5)}, r"\[0, 5\].*Widen"),
        ("p,0,won,1", {}, r"reward=\(column, value\)"),
        ("p,0,won,1", {"reward": ("y", "win")}, "Did you mean 'won'"),
        ("p,0,won,1 / p,0,NA,1", {"reward": ("y", "won")}, "'NA' in row 3"),
        ("p,0,3,1 / " * 10 + "p,0,3?,1", {"reward": ("y", 3)}, r"'3\?' in row 12"),
        ("p,0,1,1 / p,NaN,1,1", {}, "'NaN' in row 3"),
        ("p,0,1,1.5", {"count": "n"}, "whole number"),
        ("p,0,1,-1", {"count": "n"}, "whole number"),
        ("p,0,1,", {"count": "n"}, "'n' is empty"),
        ("p,0,1,0", {"count": "n"}, "no observations"),
        ("p,0,1,1e308 / p,0,1,1e308", {"count": "n"}, "adds up"),
        ("p,low,1,1", {"cuts": {"z": 1}}, "'low' in row 2"),
    ],
)
def test_bad_cells(rows, options, message):
    with pytest.raises(InputError, match=message):
        read(rows, header="a,z,y,n", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"action": []},
        {"action": ["a", "a"]},
        {"context": {"z"}},
        {"context": None},
        {"reward": ("y", 0, 1)},
        {"reward_range": (1, 0)},
        {"reward_range": (0, float("inf"))},
        {"reward_range": (0, 2), "reward": ("y", 1)},
        {"count": "y"},
        {"trials": "y"},
        {"trials": "n", "count": "m"},
        {"trials": "n", "reward": ("y", 1)},
        {"missing_values": {"z": 9}},
        {"cuts": [1]},
        {"cuts": {"z": [2, 1]}},
        {"cuts": {"z": 1}, "quantiles": {"z": 2}},
        {"quantiles": {"z": 1}},
        {"quantiles": {"z": [25, 50]}},
        {"quantiles": {"z": 10**12}},
        {"held_out": 1},
        {"seed": -1},
        {"strata": "z"},
        {"strata": {"w"}},
        {"min_count": 1.5},
        {"min_count": 2},
        {"lower_is_better": "no"},
        {"missing": "fill"},
        {"similar_labels": True},
        {"decimal": ";"},
        {"separator": "tab"},
        {"sheet": "Data"},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        read("p,0,1", **options)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("p,0,1,1 / " * 10 + "p,maybe,1,1", {}, "'maybe' in row 12"),
        ("mail,0,1,1 / " * 5 + "mail (late),0,1,1", {}, "only in row 7"),
        (" / ".join(f"p,{z / 7},1,1" for z in range(101)), {}, "101 different numbers"),
        ("p,0,1,1 / " * 9 + "p,1,1,1", {"quantiles": {"z": 4}}, "2 of the 4 bins"),
        ("p,0,0.3,100 / p,1,0.6,50", {"count": "n"}, "averages"),
        ("p,0,1,5 / p,Total,1,5 / q,0,1,5", {"count": "n"}, "totals"),
    ],
    ids=["stray", "suffix", "unbinned", "ties", "averages", "subtotals"],
)
def test_likely_slips_warn(rows, options, message):
    with pytest.warns(LogWarning, match=message):
        log = read(rows, header="a,z,y,n", **options)
    assert message in log.notes[0]


@pytest.mark.parametrize(("rows", "message"), [(100_001, "Bin it"), (3200, "cells")])
def test_too_many_labels(rows, message):
    columns = {"a": np.arange(rows), "z": np.arange(rows), "y": np.zeros(rows)}
    with pytest.raises(InputError, match=message):
        read_log(columns, action="a", context="z", reward="y")
