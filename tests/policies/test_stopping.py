"""The policies that stop: against their authors' runs, against SciPy, and on awkward tables."""

import json
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

import jaxcb
from jaxcb import adversary, bounds
from jaxcb._engine import RunSpec, make_plan
from jaxcb.environments import Gaussian, LinearSEM
from jaxcb.policies._allocation import action_weights, separator_weights, steering_weights
from jaxcb.testing import check_policy

pytestmark = pytest.mark.slow

NAMES = ["track-and-stop", "nsts", "sts"]
TABLE = np.array([[0.7, 0.2, 0.1], [0.4, 0.45, 0.15], [0.15, 0.25, 0.6], [0.2, 0.6, 0.2]])
MEANS = np.tile([2.0, 0.8, 0.0], (4, 1))
SEPARATOR = jaxcb.TabularEnvironment(TABLE, MEANS, "gaussian:std=1")
slow = pytest.mark.slow
unwarned = pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")


@pytest.fixture(scope="module")
def instances(shared):
    return json.loads((shared / "reference" / "fixed-confidence.json").read_text())["instances"]


def environment(instance):
    return jaxcb.TabularEnvironment(instance["marginals"], instance["means"], "gaussian:std=1")


def play(policy, env, horizon=10**9, runs=64, **options):
    """In blocks of one size, so that tests share a compilation."""
    return jaxcb.simulate(
        policy, env, horizon=horizon, runs=runs, block_size=64, curve_points=1, **options
    )


def replayed(policy, task, *history):
    """Before each round of a history and after the last: the choice, the stop and the leader."""

    def one_round(state, row):
        t, action, context, reward = row
        choice = policy.act(state, task, t, jax.random.key(0))
        seen = choice.action, policy.should_stop(state, task, t), policy.recommend(state, task)
        return policy.update(
            state, task, jaxcb.Choice(action), jaxcb.Outcome(context, reward)
        ), seen

    rows = np.arange(len(history[0]) + 1), *(np.append(each, 0) for each in history)
    return jax.device_get(jax.jit(lambda: jax.lax.scan(one_round, policy.init(task), rows)[1])())


@slow
@unwarned
@pytest.mark.parametrize("name", NAMES)
def test_stopping_times_are_the_references(name, instances):
    for instance in (each for each in instances if name in each["results"]):
        theirs = instance["results"][name]["independent"]["stopping_time"]
        policy = jaxcb.make_policy(name, delta=instance["delta"], scale=2)
        result = play(policy, environment(instance), runs=2048)
        mean, error = result.mean_stopping_time
        assert abs(mean - theirs["mean"]) < 4 * np.hypot(error, theirs["se"])
        assert result.error_rate.mean < 0.005


@pytest.mark.parametrize("name", NAMES)
def test_a_trace_is_replayed_to_the_same_round(name, instances):
    (instance,) = (x for x in instances if "trace" in x["results"].get(name, ()))
    trace = instance["results"][name]["trace"]
    start = trace["start"]
    counts, sums = (np.array(start[key]) for key in ("counts", "sums"))
    cells = np.repeat(np.arange(counts.size), counts.ravel().astype(int))
    actions, contexts = np.divmod(cells, counts[0].size)
    if name == "sts":
        actions, contexts = np.repeat(range(4), np.int32(start["action_counts"])), cells
    opening = actions, contexts, (sums / counts).ravel()[cells]
    later = (trace[key] for key in ("actions", "contexts", "rewards"))
    history = map(np.concatenate, zip(opening, later, strict=True))
    policy = jaxcb.make_policy(name, delta=instance["delta"], scale=2)
    task = jaxcb.make_task(environment(instance), horizon=10**9)
    choices, stops, leaders = replayed(policy, task, *history)
    assert np.flatnonzero(stops).tolist() == [trace["stopping_time"]]
    assert leaders[-1] == trace["recommended"]
    assert (choices[start["rounds"] : -1] == trace["actions"]).mean() >= 0.95


def problem_of(table, means):
    best = means.argmax()
    return table - table[best], np.where(np.arange(len(means)) == best, np.inf, means[best] - means)


def least_by_scipy(table, contrasts, gaps):
    """The least of `max_a sum_z contrasts^2 / ((q P)_z gaps^2)`."""
    costs = (contrasts**2 / gaps[:, None] ** 2)[gaps < np.inf]
    even = np.full(len(table), 1 / len(table))
    unit = (costs @ (1 / (even @ table))).max()
    found = optimize.minimize(
        lambda x: x[-1],
        np.append(even, 1),
        method="SLSQP",
        bounds=[(1e-9, 1)] * (len(table) + 1),
        constraints=[
            {"type": "eq", "fun": lambda x: x[:-1].sum() - 1},
            {"type": "ineq", "fun": lambda x: x[-1] - costs @ (1 / (x[:-1] @ table)) / unit},
        ],
        options={"ftol": 1e-10, "maxiter": 500},
    )
    return (costs @ (1 / (found.x[:-1] @ table))).max()


@pytest.mark.parametrize(
    ("actions", "contexts", "concentration"),
    [
        (10, 3, 1),
        *(pytest.param(*x, marks=slow) for x in [(3, 10, 0.5), (5, 5, 0.2), (20, 8, 0.3)]),
    ],
)
def test_the_solvers_agree_with_scipy(actions, contexts, concentration):
    rng = np.random.default_rng(0)
    tables = rng.dirichlet(np.full(contexts, concentration), (8, actions))
    means = np.repeat(rng.random((8, 1, contexts)), actions, 1)
    env = jaxcb.TabularEnvironment(tables, means, "gaussian:std=1")
    kl = 0.8 * np.log(9)
    pooled, plain = (bounds.stopping_time(env, delta=0.1, policy=x) for x in ("sts", "nsts"))
    solve, steer = jax.jit(separator_weights), jax.jit(steering_weights)
    for number, (table, own) in enumerate(zip(tables, env.action_means(), strict=True)):
        contrasts, gaps = problem_of(table, own)
        least = least_by_scipy(table, contrasts, gaps)
        weights = np.asarray(solve(table, contrasts, gaps), np.float64)
        target = weights @ table
        assert (contrasts**2 @ (1 / target) / gaps**2).max() == pytest.approx(least, rel=0.015)
        assert pooled[number] == pytest.approx(2 * kl * least, rel=1e-3)
        # With a context for each action, nothing is shared.
        alone = least_by_scipy(np.eye(actions), *problem_of(np.eye(actions), own))
        assert plain[number] == pytest.approx(2 * kl * alone, rel=1e-3)
        # From a point of the hull, and from one that may lie outside its span.
        weights = rng.dirichlet(np.ones(actions))
        for seen in rng.dirichlet(np.ones(actions)) @ table, rng.dirichlet(np.ones(contexts)):
            goal, columns = np.append(np.zeros(actions), -1), np.column_stack([table.T, seen])
            mixture = optimize.linprog(goal, A_eq=columns, b_eq=weights @ table).x[:-1]
            found = np.asarray(steer(table, weights, seen))
            np.testing.assert_allclose(found @ table, mixture @ table / mixture.sum(), atol=2e-3)


def test_the_optimal_weights_are_the_references(instances):
    for instance in instances:
        table = np.array(instance["marginals"])
        contrasts, gaps = problem_of(table, np.array(instance["action_means"]))
        found = jax.jit(action_weights)(gaps, gaps == np.inf)
        np.testing.assert_allclose(found, instance["optimal_action_weights"], atol=2e-6)
    weights = jax.jit(separator_weights)(table, contrasts, gaps)
    np.testing.assert_allclose(weights @ table, instance["optimal_context_weights"], atol=5e-3)
    bound = bounds.stopping_time(environment(instance), delta=0.01, policy="sts")
    assert bound == pytest.approx(0.98 * np.log(99) * 2 * instance["optimal_objective"], rel=1e-4)


AWKWARD = [
    [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0.5, 0.5]],
    [[0.9, 0, 0.1], [0.5, 0, 0.5], [0.1, 0, 0.9], [0, 0, 1]],
    [[0.7, 0.2, 0.1], *[[0.1, 0.3, 0.6]] * 3],
    [[0.8, 0.1, 0.1], [0.5, 0.2, 0.3], [0.2, 0.3, 0.5], [0.35, 0.25, 0.4]],
]


@pytest.mark.parametrize("name", [pytest.param(NAMES[0], marks=slow), *NAMES[1:]])
def test_zeros_twins_low_rank_and_very_rare_contexts_do_not_keep_it_from_stopping(name):
    rare = [[0.9, 1e-12, 0.1], [0.5, 1e-6, 0.5 - 1e-6], [0.1, 0, 0.9], [0.3, 1e-30, 0.7]]
    env = jaxcb.TabularEnvironment([*AWKWARD, rare], np.tile([0.9, 0.4, 0.1], (4, 1)))
    result = play(name, env, horizon=10**4)
    assert result.stopped.all() and not result.errors.any()
    assert (result.mean_stopping_time.mean > bounds.stopping_time(env, policy=name)).all()


@slow
@pytest.mark.parametrize("name", NAMES[1:])
def test_an_unseen_context_with_unbounded_rewards_is_waited_for(name):
    table = [[0.999, 0, 0.001], [0, 1, 0], [0.5, 0.5, 0], [0.2, 0.8, 0]]
    env = SEPARATOR.replace(marginals=table, means=np.tile([0, 5, 10**4], (4, 1)))
    result = play(f"{name}:scale=2", env)
    assert (result.recommended == 0).all() and result.stopping_time.mean() < 1500
    with pytest.warns(jaxcb.GuaranteeWarning, match="context of probability 0.001"):
        make_plan(f"{name}:scale=2", env, RunSpec(100), runs=1)


@pytest.mark.parametrize("name", NAMES[1:])
def test_an_unseen_context_with_bounded_rewards_counts_against_the_leader(name):
    policy, task = jaxcb.make_policy(name), jaxcb.Task([[0.96, 0, 0.04], [0, 1, 0]], 10**9)
    counts = np.float32([[1e8, 0, 0], [0, 1e8, 0]])
    stops = jax.jit(lambda sums: policy.should_stop(state_of(policy, task, counts, sums), task, 9))
    # The first action's mean is between 0.48 and 0.52.
    found = [bool(stops(counts * [0.5, other, 0])) for other in (0.47, 0.49, 0.51, 0.53)]
    assert found == [True, False, False, True]


def state_of(policy, task, counts, sums):
    def is_tally(node):
        return isinstance(node, jaxcb.Tally)

    def filled(node):
        return node.absorb(counts, sums) if is_tally(node) else counts.sum(1)

    return jax.tree.map(filled, policy.init(task), is_leaf=is_tally)


@pytest.mark.parametrize("name", NAMES)
def test_rounding_is_no_evidence_after_a_billion_rounds(name):
    """Every cell has one mean, far from zero, so the estimates differ only in their last bits."""
    policy, task = jaxcb.make_policy(name, scale=2), jaxcb.make_task(SEPARATOR, horizon=10**9)
    rng = np.random.default_rng(0)
    counts = np.float32(rng.integers(10**7, 10**8, (500, 4, 3)))
    means = 10 ** rng.uniform(3, 6, (500, 1, 1))

    @jax.jit
    @jax.vmap
    def stops(counts, sums):
        return policy.should_stop(state_of(policy, task, counts, sums), task, 10**9)

    assert not stops(counts, counts * means).any()
    assert stops(counts, counts * means * np.where(TABLE == 0.7, 1.01, 1)).all()


@slow
@pytest.mark.parametrize("name", NAMES[1:])
def test_many_contexts_do_not_make_the_threshold_negative(name):
    tables = np.random.default_rng(0).dirichlet(np.full(60, 30), 2)
    env = jaxcb.TabularEnvironment(tables, np.zeros((2, 60)), "gaussian:std=1")
    with pytest.warns(jaxcb.GuaranteeWarning, match="tie for best"):
        result = play(f"{name}:scale=2,delta=0.1", env, horizon=1500, runs=16, backend="scan")
    assert not result.stopped.any()


@slow
def test_poor_actions_that_tie_do_not_starve_a_best_one_that_began_badly():
    policy = jaxcb.make_policy("sts")
    actions = np.append(2, np.arange(40) % 2)
    choices, *_ = replayed(policy, jaxcb.Task(np.eye(3), 99), actions, actions, (actions < 2) / 2)
    assert choices[-1] == 2


@pytest.mark.parametrize("name", NAMES)
def test_one_action_needs_no_evidence_and_a_retired_one_is_no_rival(name):
    policy = jaxcb.make_policy(name)
    choices, stops, _ = replayed(policy, jaxcb.Task([[1.0]], 9), [0], [0], [0.5])
    assert stops[-1] and not choices.any()
    task = jaxcb.Task(np.eye(3), 999, retired=jnp.array([False, True, False]))
    actions = np.append(1, np.arange(200) % 2 * 2)
    choices, stops, leaders = replayed(policy, task, actions, actions, (actions > 0) * 1.0)
    assert stops[-1] and leaders[-1] == 2 and set(choices) == {0, 2}


@slow
@pytest.mark.parametrize("name", NAMES)
def test_late_feedback_costs_few_batches(name):
    policy = jaxcb.make_policy(name, scale=3)
    prompt = play(policy, SEPARATOR, runs=2048).mean_stopping_time.mean
    late = play(policy, SEPARATOR, batch_size=200)
    assert not late.errors.any() and late.mean_stopping_time.mean < 1.2 * prompt + 300


@slow
@pytest.mark.parametrize("name", NAMES)
def test_runs_that_stop_keep_the_contract(name):
    check_policy(f"{name}:scale=0.2", jaxcb.TabularEnvironment(TABLE, MEANS / 2))


@slow
@unwarned
@pytest.mark.parametrize(("name", "gap"), [("nsts", None), ("sts", 0), ("sts", 0.5)])
def test_an_attack_finds_errors_only_where_there_is_no_guarantee(name, gap):
    space = adversary.Space(2, 2, max_benign_gap=gap, min_probability=0.01)
    options = {"method": "random", "iterations": 6, "candidates": 64, "runs": 256}
    found = adversary.search(f"{name}:delta=0.1", space, horizon=600, objective="error", **options)
    assert (found.value.mean > 0.1) == bool(gap)


def warning_of(policy, env):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make_plan(policy, env, RunSpec(1000), runs=1)
    return " ".join(str(each.message) for each in caught)


CHAIN = LinearSEM([[0, 0], [2, 0]], [1, 0], [[0, 0], [0.75, 0]], [3, 9], intervenable=[1])
COINS = jaxcb.TabularEnvironment(TABLE, MEANS / 2)


@pytest.mark.parametrize(
    ("name", "env", "short", "needed"),
    [
        ("track-and-stop", SEPARATOR, 2, "2.828"),
        ("track-and-stop", SEPARATOR.replace(marginals=np.eye(3)[[0, 1, 2, 2]]), 1, "2"),
        ("track-and-stop", CHAIN, 2, "4.472"),
        ("track-and-stop", jaxcb.make_environment("parallel", causes=30, rare=3), 0.5, "1"),
        ("nsts", SEPARATOR.replace(means=[MEANS] * 2, rewards=Gaussian([1, 3])), 2, "6"),
        ("nsts", COINS.replace(means=[MEANS / 2] * 2), 0.9, "1"),
        ("sts", SEPARATOR, "[1,2]", "2"),
    ],
)
def test_a_scale_that_is_too_small_is_told_the_one_that_it_needs(name, env, short, needed):
    assert warning_of(f"{name}:scale={short}", env).endswith(f"calls for scale={needed}")
    assert not warning_of(f"{name}:scale={needed}", env)


@pytest.mark.parametrize("name", NAMES)
def test_the_scale_is_the_ranges_by_default_and_unbounded_rewards_need_one(name):
    assert not warning_of(name, COINS)
    with pytest.raises(jaxcb.InputError, match=f"{name}:scale=1"):
        jaxcb.simulate(name, SEPARATOR, horizon=9)


def test_the_bound_by_hand_on_a_tie_and_where_it_is_refused():
    env = jaxcb.TabularEnvironment([[1.0]] * 2, [[[0], [1]], [[1], [1]]], "gaussian:std=3")
    expected = 8 * 9 * 0.9 * np.log(19)
    np.testing.assert_allclose(bounds.stopping_time(env), [expected, np.inf], rtol=1e-6)
    assert bounds.stopping_time(env[0], scale=2) == pytest.approx(expected / 9)
    assert bounds.stopping_time(env[1], policy="sts") == np.inf
    assert bounds.stopping_time(jaxcb.TabularEnvironment([[1.0]], [[0.5]])) == 0
    for given, options, message in [
        (env, {"policy": "sts"}, "benign gap is 1"),
        (env, {"policy": "ucb"}, "unknown stopping policy"),
        (env, {"delta": 0}, "delta must be above 0"),
        (CHAIN, {}, "needs a scale"),
        (CHAIN, {"policy": "nsts"}, "needs a table"),
    ]:
        with pytest.raises(jaxcb.InputError, match=message):
            bounds.stopping_time(given, **options)


def test_the_attack_finds_errors_where_only_a_corner_of_the_space_has_any():
    # The means [[0.59, 0.4], [0.67, 0.48]] are in this space, and sts errs in every run on them.
    space = jaxcb.adversary.Space(2, 2, marginals=[[0.7, 0.3], [0.3, 0.7]], max_benign_gap=0.08)
    budget = {"iterations": 20, "candidates": 32, "trial_runs": 2, "runs": 64, "seed": 1}
    found = jaxcb.adversary.search(
        "sts:delta=0.1", space, horizon=3000, objective="error", **budget
    )
    assert found.value.mean > 0.5
