"""`experiments/gpu.py` goes on after a fault, and keeps to its time."""

import os
import time

import pytest

from experiments.supervisor import COMPILED, Row, supervise


def measure(item):
    if item == "crashes":
        os._exit(3)
    yield COMPILED
    if item == "raises":
        raise ValueError("no such kernel")
    yield Row(item, "measured")
    if item == "hangs":
        time.sleep(600)


def test_a_crash_and_an_error_are_faults_and_the_rest_goes_on():
    rows, items = [], ["crashes", "raises", "works"]
    assert supervise(measure, items, (), seconds=300, report=rows.append, at_once=2) == []
    assert [(row.name, row.figures, row.is_fault) for row in rows] == [
        ("crashes", "its process ended with status 3", True),
        ("raises", "ValueError: no such kernel", True),
        ("works", "measured", False),
    ]


@pytest.mark.slow
def test_what_does_not_end_in_time_is_stopped_and_named():
    items = ["hangs", "works"]
    assert supervise(measure, items, (), seconds=2, report=lambda row: None) == items
