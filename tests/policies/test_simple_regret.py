"""`general-causal` and `successive-rejects` against plain versions, and against published runs."""

import json
import math

import numpy as np
import pytest
from scipy.optimize import minimize

import jaxcb
from jaxcb._engine import RunSpec, make_plan
from jaxcb.policies import GeneralCausal
from tests.structural import linear

from .support import BENIGN, CONFOUNDED, MARGINALS, history, play

COMBINE = {"POMIS": "pomis", "MIS": "mis", "Brute-force": "subsets", "All-at-once": "joint"}
KL_UCB = "kl-ucb:c=3,random_ties=true"


def second_moment(marginals, eta):
    return (marginals**2 / (eta @ marginals)).sum(1).max()


@pytest.mark.parametrize(
    "truncation", ["clip", *(pytest.param(t, marks=pytest.mark.slow) for t in ("drop", "none"))]
)
def test_general_causal_matches_a_plain_version(truncation):
    eta, horizon = np.array([0.9, 0, 0.1, 0, 0]), 12
    policy = GeneralCausal(eta, truncation)
    result = jaxcb.simulate(
        policy, BENIGN, horizon=horizon, runs=64, shuffle_actions=True, trajectories=True
    )
    m, ratios = second_moment(MARGINALS, eta), MARGINALS / (eta @ MARGINALS)
    most = math.sqrt(m * horizon / math.log(2 * horizon * 5))
    assert ratios.max() > most
    beyond = {"clip": most, "drop": 0, "none": ratios}[truncation]
    weights = np.where(ratios > most, beyond, ratios)
    actions, contexts, rewards = result.trajectories
    estimates = (weights[:, contexts] * rewards).sum(-1).T
    chosen = estimates[np.arange(64), result.recommended]
    np.testing.assert_allclose(chosen, estimates.max(1), 1e-6)
    np.testing.assert_allclose(np.bincount(actions.ravel(), minlength=5) / 768, eta, atol=0.04)
    assert not result.action_counts[:, eta == 0].any()
    np.testing.assert_allclose(result.diagnostics["m"], m, 1e-5)
    np.testing.assert_allclose(result.diagnostics["eta"], np.tile(eta, (64, 1)), 1e-6)


def design(policy, env):
    problem = make_plan(policy, env, RunSpec(400), runs=1).problem
    eta, moments = problem.task.precomputed
    return eta.astype(float), moments.max()


def test_the_optimised_eta_is_as_good_as_a_general_solvers():
    env = jaxcb.make_environment("random-benign", actions=12, contexts=8)
    constraints = [
        {"type": "eq", "fun": lambda v: v[1:].sum() - 1},
        {
            "type": "ineq",
            "fun": lambda v: v[0] - (env.marginals**2 / (v[1:] @ env.marginals)).sum(1),
        },
    ]
    start = np.r_[12, np.full(12, 1 / 12)]
    least = minimize(lambda v: v[0], start, bounds=[(1e-9, None)] * 13, constraints=constraints).fun
    eta, m = design("general-causal", env)
    assert m == pytest.approx(second_moment(env.marginals, eta), 1e-5)
    assert m == pytest.approx(least, 5e-3)
    assert m < 0.9 * second_moment(env.marginals, start[1:])


@pytest.mark.slow
def test_with_a_model_the_design_is_near_the_exact_one():
    name = "parallel-confounded:causes=8,rare=2"
    table = jaxcb.make_environment(name)
    eta, m = design("general-causal", jaxcb.make_environment(name, sampled=True))
    assert m == pytest.approx(second_moment(table.marginals, eta), 0.01)
    assert m == pytest.approx(design("general-causal", table)[1], 0.02)
    # Between unit normals whose means are d apart, the second moment is exp(d^2).
    assert design(GeneralCausal([1, 0, 0, 0]), linear())[1] == pytest.approx(math.exp(0.25), 0.02)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GeneralCausal([0.5, 0.4]), "sum to 1, got a sum of 0.9"),
        (lambda: GeneralCausal([1.5, -0.5]), r"eta must lie in \[0, 1\]"),
        (lambda: GeneralCausal([[1.0], [1.0]]), "cannot be stacked"),
        (lambda: GeneralCausal(truncation="clipped"), "Did you mean 'clip'"),
        (lambda: play(GeneralCausal([0.5, 0.5])), "each of the 5 actions, got 2"),
        (
            lambda: play(GeneralCausal([1, 0, 0]), jaxcb.make_environment("parallel:causes=1")),
            "cannot estimate action 2 with this eta",
        ),
    ],
)
def test_a_bad_design(make, message):
    with pytest.raises(jaxcb.InputError, match=message):
        make()


@pytest.mark.parametrize("horizon", [3, 9, 400])
def test_successive_rejects_keeps_its_schedule(horizon):
    result = play("successive-rejects", CONFOUNDED.replace(rewards="beta"), horizon)
    budget = (horizon - 5) / (1 / 2 + 1 / 2 + 1 / 3 + 1 / 4 + 1 / 5)
    for run in range(8):
        actions, _, rewards = map(np.array, zip(*history(result, run), strict=True))
        if horizon < 5:
            assert result.recommended[run] == actions[rewards.argmax()]
            continue
        left = list(range(5))
        while len(left) > 1:
            quota = math.ceil(budget / len(left))
            worst = min(left, key=lambda action: rewards[actions == action][:quota].mean())
            assert (actions == worst).sum() == quota
            left.remove(worst)
        assert [result.recommended[run]] == left


@pytest.mark.slow
def test_successive_rejects_favours_no_action_in_a_tie():
    env = jaxcb.TabularEnvironment(np.ones((5, 1)), np.ones((5, 1)))
    ended = jaxcb.simulate("successive-rejects", env, horizon=7, runs=4096).recommended
    np.testing.assert_allclose(np.bincount(ended) / 4096, 0.2, atol=0.025)


def assert_agrees(estimate, mean, error):
    assert abs(estimate[0] - mean) <= 4 * math.hypot(estimate[1], error)


def lattimore(graph, algorithm, causes, rare, horizon):
    """With the `eta` and the ties of the authors' program."""
    name = "parallel" if graph == "parallel" else "parallel-confounded"
    env = jaxcb.make_environment(name, causes=causes, rare=rare)
    policy = {"algorithm_1": "parallel-bandit", "successive_rejects": "successive-rejects"}.get(
        algorithm
    )
    if policy is None:
        eta = np.zeros(len(env.action_labels))
        eta[0], eta[2 : 2 * rare + 1 : 2] = rare if graph == "parallel" else 2, 1
        policy = GeneralCausal(eta / eta.sum(), "none" if graph == "parallel" else "clip")
    options = {"horizon": horizon, "runs": 1024, "curve_points": 1}
    return jaxcb.simulate(policy, env, shuffle_actions=algorithm == "algorithm_1", **options)


def lee_bareinboim(task, combine, policy):
    env = jaxcb.make_environment("lee-bareinboim", task=task, combine=combine)
    options = {"horizon": 1000, "runs": 128, "shuffle_actions": True, "curve_points": 1}
    result = jaxcb.simulate(policy, env, optimum=[1, 0.773, 0.7996928][task - 1], **options)
    return result.mean, result.standard_error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("graph", "algorithm", "rare", "mean", "error"),
    [
        ("parallel", "algorithm_1", 8, 0.0204, 0.00239),
        ("parallel", "algorithm_2", 8, 0.09525, 0.00699),
        ("parallel", "successive_rejects", 8, 0.1644, 0.00472),
        ("confounded", "algorithm_2", 10, 0.131, 0.0086),
    ],
)
def test_some_runs_of_lattimores_program(graph, algorithm, rare, mean, error):
    assert_agrees(lattimore(graph, algorithm, 50, rare, 400).mean_simple_regret, mean, error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "combine", "policy", "mean", "error"),
    [
        (2, "pomis", "ts", 15.929, 0.4),
        (2, "joint", "ts", 272.211, 0.163),
        (1, "pomis", KL_UCB, 3.137, 0.139),
    ],
)
def test_some_runs_of_lee_and_bareinboims_program(task, combine, policy, mean, error):
    assert_agrees(lee_bareinboim(task, combine, policy), mean, error)


@pytest.mark.slow
def test_every_run_of_lattimores_program(shared):
    reference = json.loads((shared / "reference" / "lattimore.json").read_text("utf-8"))
    for graph, key in [("parallel", "m"), ("confounded", "N1")]:
        for row in reference[graph]:
            for algorithm in sorted(
                row.keys() & {"algorithm_1", "algorithm_2", "successive_rejects"}
            ):
                result = lattimore(graph, algorithm, row["N"], row[key], row["T"])
                assert_agrees(
                    result.mean_simple_regret, row[algorithm]["mean"], row[algorithm]["se"]
                )
                if "m" in result.diagnostics and "m_eta" in row:
                    assert result.diagnostics["m"][0] == pytest.approx(row["m_eta"], 0.1)


@pytest.mark.slow
def test_every_run_of_lee_and_bareinboims_program(shared):
    tasks = json.loads((shared / "reference" / "lee-bareinboim.json").read_text("utf-8"))["tasks"]
    for number, task in enumerate(tasks, 1):
        for name, strategy in task["strategies"].items():
            for key, policy in [("ts", "ts"), ("kl_ucb", KL_UCB)]:
                if theirs := strategy.get(key, {}).get("pseudo_regret"):
                    ours = lee_bareinboim(number, COMBINE[name], policy)
                    assert_agrees(ours, theirs["mean"], theirs["se"])
