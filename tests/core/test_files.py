import pandas as pd
import pytest

from jaxcb._core.files import atomic_write, protect_cell, write_csv


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@a", " =1", "'=1", "''-"])
def test_text_that_could_be_a_formula_gains_one_apostrophe(text):
    assert protect_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["'plain", "a=b", ""])
def test_other_text_is_unchanged(text):
    assert protect_cell(text) == text


def test_a_csv_protects_text_and_leaves_numbers(tmp_path):
    write_csv(pd.DataFrame({"=name": ["=1+1"], "value": [-1.5]}), tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text() == "'=name,value\n'=1+1,-1.5\n"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(ValueError, match="No space"), atomic_write(path) as file:
        file.write(b"new")
        raise OSError(28, "No space left on device")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_csv_is_what_pandas_writes(tmp_path):
    frame = pd.DataFrame(
        {
            "text": ['a,"b"\nç', None, "nan"],
            "single": pd.array([0.1, None, 1e-7], "float32"),
            "double": [1 / 3, float("inf"), float("nan")],
            "whole": pd.array([10**15, None, -1], "Int64"),
            "flag": [True, False, True],
            "mixed": [[1, 2], 0.5, None],
        }
    )
    write_csv(frame, tmp_path / "table.csv")
    expected = frame.to_csv(index=False, lineterminator="\n")
    assert (tmp_path / "table.csv").read_bytes() == expected.encode()
