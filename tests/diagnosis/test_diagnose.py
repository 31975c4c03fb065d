"""Diagnoses, against direct simulations, exact values and the sampling theory of a proportion."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest

import jaxcb
from jaxcb import causal
from jaxcb.diagnosis import _cost
from jaxcb.plots._diagnosis import plot_diagnosis
from tests.diagnosis.support import COLUMNS, First, grouped_log

# Pooling by context favours the first action, and the second is better.
MISLEADING = jaxcb.TabularEnvironment([[0.6, 0.4], [0.4, 0.6]], [[0, 0.2], [1, 0.8]])


def words(diagnosis):
    return " ".join(str(diagnosis).split())


@pytest.fixture(scope="module")
def asia():
    return jaxcb.diagnose("asia", context="either", horizon=20_000, policies=["ucb", "c-ucb"])


def test_dropping_bronc_takes_c_ucb_from_20_times_better_to_5_times_worse(asia):
    plain = asia.costs["ucb"].regret
    assert 17 < plain / asia.suggested_cost.regret < 23
    assert 4.5 < asia.costs["c-ucb"].regret / plain < 6
    assert (asia.lowest, asia.benign, asia.best_actions) == (("ucb",), False, ("do(smoke=no)",))
    assert asia.gap.size == pytest.approx(0.21)
    assert (asia.gap.context, asia.gap.actions) == ("either=no", ("do(smoke=no)", "do(smoke=yes)"))
    for phrase in ("do(smoke) -> smoke -> bronc -> dysp", "{bronc, either}", "cannot fire"):
        assert phrase in words(asia)
    data = json.loads(json.dumps(asia.to_dict(), allow_nan=False))
    assert data["graph"]["suggested_context"] == ["bronc", "either"]
    assert data["graph"]["open_path"]["nodes"][1:] == ["smoke", "bronc", "dysp"]


def test_the_picture_has_the_graph_with_its_path_and_the_costs(asia):
    figure = plot_diagnosis(asia)
    figure.draw_without_rendering()
    (graph,) = (ax for ax in figure.axes if not ax.axison)
    assert {text.get_text() for text in graph.texts} == set(asia.graph.graph.nodes)
    marked = [arrow for arrow in graph.patches if arrow.get_linewidth() > 2]
    routes = asia.graph.layout.routes
    assert len(marked) == sum(len(routes[edge]) - 1 for edge in asia.graph.verdict.path.edges)
    (bars,) = (ax.patches for ax in figure.axes if ax.get_title().startswith("Cost"))
    costs = [*asia.costs.values(), asia.suggested_cost]
    assert [bar.get_width() for bar in bars] == [cost.regret for cost in costs]


def test_costs_are_those_of_a_direct_simulation():
    env, seen = MISLEADING.replace(means=[[0.5, 0.5], [0.6, 0.55]]), []
    options = {"horizon": 60, "runs": 512, "seed": 3}
    found = jaxcb.diagnose(env, policies="ucb", progress=lambda *each: seen.append(each), **options)
    result, cost = jaxcb.simulate("ucb", env, **options), found.costs["ucb"]
    assert (cost.regret, cost.standard_error) == (result.mean, result.standard_error)
    assert np.diff(cost.regret_interval) == pytest.approx(
        2 * 1.9646 * result.standard_error, rel=1e-4
    )
    exact = binomtest(int((result.recommended == 1).sum()), 512)
    assert 0.5 < cost.chance_of_best == exact.statistic < 0.9
    assert cost.chance_interval == pytest.approx(tuple(exact.proportion_ci(method="wilson")))
    assert seen[-1] == (512 * 60, 512 * 60)


@pytest.mark.parametrize(
    ("horizon", "can_fire", "fired"), [(5, False, 0), (1000, True, 0), (100_000, True, 1)]
)
def test_whether_the_switch_test_can_fire(horizon, can_fire, fired):
    found = jaxcb.diagnose(MISLEADING, horizon=horizon, policies="hac-ucb")
    (test,) = found.switch_tests
    assert test.slack == pytest.approx(np.sqrt(4 * np.log(horizon)) / horizon**0.25)
    assert (test.can_fire, test.share_fired) == (can_fire, fired)
    assert ("cannot fire" in words(found)) != can_fire


def test_a_policy_that_cannot_run_is_reported_and_a_misspelt_one_is_refused():
    env = MISLEADING.replace(marginals=[[1, 0], [0.5, 0.5]])
    found = jaxcb.diagnose(env, horizon=50, policies=["c-ucb-2", "ucb"])
    assert found.costs["c-ucb-2"].regret is None and found.lowest == ("ucb",)
    assert "c-ucb-2 cannot run here: c-ucb-2 needs marginals" in words(found)
    assert found.switch_tests[0].share_fired is None
    with pytest.raises(jaxcb.InputError, match="Did you mean 'ucb'"):
        jaxcb.diagnose(env, horizon=50, policies=["ubc"])


def test_the_table_has_the_last_word_and_hidden_nodes_are_not_suggested():
    nodes = [
        causal.Node("a", [0, 1], [0.5, 0.5]),
        causal.Node("z", [0, 1], [[0.9, 0.1], [0.2, 0.8]], parents=["a"]),
        causal.Node("y", [0, 1], [[0.7, 0.3], [0.4, 0.6]] * 2, parents=["a", "z"]),
    ]
    question = {"intervene": "a", "context": "z", "reward": ("y", 1), "include_null": False}
    found = jaxcb.diagnose(
        causal.Network(nodes), **question, hidden="a", horizon=50, policies="ucb"
    )
    assert found.benign and not found.graph.verdict
    assert "last word" in words(found) and "no benign context" in words(found)


def test_default_policies_are_given_a_scale_for_gaussian_rewards(monkeypatch):
    monkeypatch.setattr("jaxcb.diagnosis._diagnose.DEFAULT_POLICIES", ("ts", "corral"))
    env = MISLEADING.replace(means=[[0, 0], [3, 3]], rewards="gaussian:std=2")
    costs = jaxcb.diagnose(env, horizon=200).costs
    assert costs["ts:posterior=gaussian,scale=5"].chance_of_best > 0.9
    assert "bounded" in costs["corral"].refusal


def test_intervals_over_the_log_have_the_width_of_its_sampling_error(monkeypatch):
    # Shuffled, `First` plays the worse action in half of the runs, and `Worst` always does.
    class Worst(First):
        def index(self, state, task, t, key):
            return task.marginals[:, 0]

    log = grouped_log(p=[[480, 120], [320, 80]], q=[[160, 240], [240, 360]])
    options = {"horizon": 100, "policies": [Worst(), First()], "replicates": 400, **COLUMNS}
    found = jaxcb.diagnose(log, **options)
    worst, first = found.costs.values()
    error = 100 * np.sqrt((0.2 * 0.8 + 0.6 * 0.4) / 1000)
    assert worst.regret == pytest.approx(40)
    assert worst.regret_interval == pytest.approx((40 - 1.96 * error, 40 + 1.96 * error), abs=0.7)
    assert (worst.chance_interval, worst.share_lowest, first.share_lowest) == ((0, 0), 0, 1)
    assert first.chance_of_best == pytest.approx(0.5, abs=0.07)
    assert (found.evidence.verdict, found.evidence.best_action_share) == ("rejected", 1)

    monkeypatch.setattr(_cost, "_ENTRIES_PER_STACK", 8 * 150)
    assert jaxcb.diagnose(log, **options).to_dict() == found.to_dict()


@pytest.mark.parametrize(
    ("counts", "verdict", "phrase"),
    [
        ([[[40, 10], [20, 30]], [[80, 20], [20, 30]]], "not rejected", "(chi-square)"),
        ([[[4, 1], [2, 3]], [[3, 2], [0, 0]]], "not rejected", "9,999 permutations"),
        ([[[4, 1], [0, 0]], [[0, 0], [2, 3]]], "untestable", "can test nothing"),
    ],
)
def test_a_log_is_never_called_benign(counts, verdict, phrase):
    log = grouped_log(p=counts[0], q=counts[1])
    found = jaxcb.diagnose(log, **COLUMNS, horizon=50, policies="ucb", replicates=40)
    assert (found.evidence.verdict, found.benign, found.to_dict()["benign"]) == (
        verdict,
        None,
        None,
    )
    assert phrase in words(found) and "must have been randomised" in words(found)
    titles = " ".join(ax.get_title() for ax in plot_diagnosis(found).axes)
    assert "benign" not in (words(found) + titles).lower().replace("benign gap", "")
    assert ("'p' in '0' (5)" in words(found)) == (counts[0][0] == [4, 1])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("log.csv", {}, "needs action= if it is a log"),
        ("log.csv", {"action": "a", "reward": "y"}, "needs context="),
        ("log.csv", {**COLUMNS, "heldout": 0.2}, "Did you mean 'held_out'"),
        ("asia", {"count": "n"}, "unknown argument for a network"),
        ("lu-linear", {"context": "W1"}, "Gaussian noise"),
        (causal.figure_1("a"), {}, "causal.explain"),
        (MISLEADING, {"context": "z"}, "does not apply to an environment"),
        (jaxcb.stack([MISLEADING] * 2), {}, "batch"),
        (MISLEADING, {"policies": ["ucb", "ucb"]}, "twice"),
        (MISLEADING, {"policies": []}, "one or more"),
        (MISLEADING, {"policies": "ucb:delta=[0.1,0.2]"}, "stack"),
        (MISLEADING, {"runs": 1}, "runs"),
        (MISLEADING, {"runs": 10**9 + 1}, "runs must be at most"),
        ("lu-linear", {"runs": 10**9}, "fewer runs"),
        (MISLEADING, {"batch_size": 0}, "batch_size"),
    ],
)
def test_bad_input_is_named(source, options, message):
    with pytest.raises(jaxcb.InputError, match=message):
        jaxcb.diagnose(source, horizon=10, **options)


def test_c_ucb_wins_on_alarm_although_the_context_is_not_benign(shared):
    case = json.loads((shared / "data/expected/alarm.json").read_text())["cases"]["nonbenign"]
    found = jaxcb.diagnose(
        shared / "data/networks/alarm.bif",
        intervene=case["intervene"],
        context=case["context"],
        reward=("BP", "NORMAL"),
        observable=case["context"],
        horizon=5000,
        policies=["ucb", "c-ucb"],
    )
    assert found.gap.size == pytest.approx(case["benign_gap"], abs=1e-6)
    assert found.lowest == ("c-ucb",)
