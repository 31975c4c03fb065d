"""The frontier, on a policy whose worst regret is known exactly."""

import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxcb
from jaxcb import adversary, plots
from jaxcb.adversary import _frontier
from jaxcb.adversary._pool import hand_built
from jaxcb.plots._frontier import _curve_names

pytestmark = pytest.mark.slow

SIZE = {"actions": 4, "horizon": 100, "quick": True, "built_in": False}
# Only the first action pays, so uniform play loses 3/4 a round, and nothing loses it more.
WORST = jaxcb.TabularEnvironment([[1, 0]] + [[0, 1]] * 3, [[1, 0]] * 4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("searches")


@pytest.fixture(scope="module")
def measured(folder):
    return adversary.frontier("uniform", environments={"needle": WORST}, folder=folder, **SIZE)


def test_the_known_worst_case_is_found_and_measured(measured):
    (row,) = measured.table.itertuples()
    for side in ("benign", "overall"):
        assert getattr(row, side) == pytest.approx(0.75, abs=0.01)
    assert row.benign <= row.overall
    assert jaxcb.benign_gap(measured.pool)[row.benign_instance] == 0
    assert {"needle", "hidden-action", "found against uniform, benign"} < set(measured.sources)


def test_saved_searches_are_reused(measured, folder, monkeypatch):
    monkeypatch.setattr(_frontier, "search", lambda *_, **__: pytest.fail("searched again"))
    steps = []
    again = adversary.frontier(
        ["uniform", "uniform"],
        environments=WORST,
        folder=folder,
        progress=lambda *step: steps.append(step),
        **SIZE,
    )
    assert again.table.equals(measured.table)
    assert steps == [(1, 2), (2, 2)]


def test_a_stack_is_a_curve_and_benign_means_benign():
    greedy = jaxcb.policies.CUCB(scale=np.array([0.5, 1.0]))
    measured = adversary.frontier(greedy, **SIZE)
    table = measured.table
    assert list(table.policy) == ["c-ucb:scale=0.5", "c-ucb:scale=1"]
    assert (table.overall > 0.9).all()
    assert (table.benign < 0.15).all()
    ax = plots.plot_frontier(measured, ax=Figure().subplots())
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), table[["benign", "overall"]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["c-ucb:scale"]
    assert "lower bound" in ax.get_xlabel()
    assert "lower bound" in ax.get_ylabel()


def test_ctrl_c_stops_the_searches_that_are_under_way(monkeypatch):
    started, ends = threading.Event(), []

    def search(policy, space, progress, **options):
        if isinstance(policy, jaxcb.policies.Uniform):
            started.wait()
            raise KeyboardInterrupt
        started.set()
        with pytest.raises(CancelledError):
            for _ in range(6000):
                time.sleep(0.01)
                progress(0, 1)
        ends.append("cancelled")
        raise CancelledError

    monkeypatch.setattr(_frontier, "search", search)
    monkeypatch.setattr(_frontier, "cores", lambda: 2)
    with pytest.raises(KeyboardInterrupt):
        adversary.frontier(["uniform", "c-ucb"], **SIZE)
    assert ends == ["cancelled"]


@pytest.mark.parametrize(
    ("names", "label", "settings"),
    [
        (["p:rate=0.123456", "p"], "p:rate", ["0.123", "default"]),
        (["p:a=0,b=true", "p:b=true"], "p:b=true,a", ["0", "default"]),
        (["m:P:a=1,b=[1,2]", "m:P:a=1"], "m:P:a=1,b", ["[1,2]", "default"]),
        (["p:a=1,b=2", "p:b=3"], "p", ["a=1,b=2", "b=3"]),
    ],
)
def test_a_curves_points_are_named_by_what_differs(names, label, settings):
    assert _curve_names(names) == (label, settings)


@pytest.mark.parametrize(
    "size", [(3, 2, 1), (10, 2, 2000), (5, 7, 300), (40, 3, 10**6), (3, 10**5, 9)]
)
def test_every_hand_built_environment_has_the_size_and_a_gap(size):
    for name, env in hand_built(*size):
        assert env.marginals.shape == size[:2]
        assert env.marginals.min() > 0
        assert np.ptp(env.action_means()) > 1e-4, name
        assert (jaxcb.benign_gap(env) == 0) == name.startswith(("needle", "near", "one", "paper-b"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": []}, "at least one policy"),
        ({"policies": [3]}, "each of policies"),
        ({"optimum": 1.0}, "optimum does not apply"),
        ({"told_marginals": WORST.marginals}, "told_marginals does not apply"),
        ({"contexts": 1}, "contexts must"),
        ({"actions": 5, "environments": WORST}, r"\(5, 2\)"),
        ({"environments": WORST.replace(rewards="gaussian")}, "Bernoulli"),
        ({"environments": "a.json"}, "TabularEnvironment"),
    ],
)
def test_bad_input_is_named_before_the_work(options, message):
    with pytest.raises(ValueError, match=message):
        adversary.frontier(**{"policies": "uniform", **SIZE, **options})
