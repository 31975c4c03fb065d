"""LinSEM-TS, against ridge regression in float64 and against its authors' numbers."""

import json

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb.environments import LinearSEM
from jaxcb.policies import LinSEMTS
from jaxcb.testing import check_policy

BATCH = jaxcb.make_environment("random-linear-sem", instances=6)
ENV = BATCH[1]


@jax.jit
def learned(task, actions, values, state=None):
    def update(state, seen):
        outcome = jaxcb.Outcome(seen[1], seen[1][-1])
        return LinSEMTS().update(state, task, jaxcb.Choice(seen[0]), outcome), None

    return jax.lax.scan(update, state or LinSEMTS().init(task), (actions, values))[0]


@jax.jit
def estimates(task, state):
    """`[2, N, 1 + N]`, with the bias first."""
    facts = LinSEMTS().diagnostics(state, task)
    names = ("bias", "weights"), ("intervened_bias", "intervened_weights")
    return [jax.numpy.c_[facts[bias], facts[weights]] for bias, weights in names]


def ridge(task, actions, values):
    """The means, as `estimates` has them, and each row's covariance."""
    nodes = values.shape[1]
    means, covariances = np.zeros((2, nodes, nodes + 1)), np.zeros((2, nodes, nodes + 1, nodes + 1))
    for acted_on, node in np.ndindex(2, nodes):
        rows = values[(np.asarray(task.interventions)[actions, node] >= 0) == acted_on].astype(
            float
        )
        used = np.r_[True, task.model.parents[node]]
        features = np.c_[np.ones(len(rows)), rows] * used
        inverse = np.linalg.pinv(np.r_[features, np.eye(nodes + 1)])
        means[acted_on, node] = inverse[:, : len(rows)] @ rows[:, node]
        covariances[acted_on, node] = inverse @ inverse.T * np.outer(used, used)
    return means, covariances


def observed(env, rounds):
    rng = np.random.default_rng(0)
    actions = rng.integers(16, size=rounds)
    step = jax.jit(jax.vmap(lambda env, *drawn: env.step((), *drawn)[1][0], (None, 0, 0)))
    values = step(env, actions, rng.standard_normal((rounds, 5)))
    return jaxcb.make_task(env, horizon=9), actions, np.asarray(values)


@pytest.mark.parametrize(("size", "tolerance"), [(0, 1e-5), (1, 1e-5), (1e4, 2e-3)])
def test_estimates_are_ridge_regressions_with_biases_of_zero_and_large_ones(size, tolerance):
    env = ENV.replace(bias=size * ENV.bias, intervened_bias=size * ENV.intervened_bias)
    task, actions, values = observed(env, 2000)
    found = np.array(estimates(task, learned(task, actions, values)))
    expected = ridge(task, actions, values)[0]
    np.testing.assert_allclose(found[..., 1:], expected[..., 1:], atol=tolerance)
    np.testing.assert_allclose(found[..., 0], expected[..., 0], atol=1e-5 * max(size, 1))


def test_it_still_learns_after_a_billion_rounds():
    task, actions, values = observed(ENV, 2000)
    state = learned(task, actions, values)
    state = state._replace(diagonal=np.full_like(state.diagonal, 1e9))
    later = learned(task, 0 * actions, np.full_like(values, 3), state)
    before, after = (float(estimates(task, each)[0][0, 0]) for each in (state, later))
    assert after - before == pytest.approx(2000 * (3 - before) / 1e9, rel=0.02)
    assert float(later.diagonal[0, 0]) == pytest.approx(1e9 + 2000, abs=64)


def test_indices_have_the_law_of_the_means_under_one_draw_from_the_posterior():
    task, actions, values = observed(ENV, 2000)
    # Few rounds leave a node alone, which keeps those posteriors wide.
    actions = np.where(np.arange(2000) < 8, actions, 15)
    state, draws = learned(task, actions, values), 20_000
    index = jax.vmap(lambda key: LinSEMTS(scale=0.7).index(state, task, 0, key))
    found = np.asarray(jax.jit(index)(jax.random.split(jax.random.key(0), draws)))
    means, covariances = ridge(task, actions, values)
    rng, drawn = np.random.default_rng(1), np.zeros((2, draws, 5, 6))
    for place in np.ndindex(2, 5):
        rows = rng.multivariate_normal(means[place], 0.7**2 * covariances[place], draws)
        drawn[place[0], :, place[1]] = rows * (covariances[place].diagonal() > 0)
    arrays = [part for each in drawn for part in (each[..., 1:], each[..., 0])]
    expected = LinearSEM(*arrays).action_means()
    np.testing.assert_allclose(found.mean(0), expected.mean(0), atol=0.05 * expected.std(0).max())
    covariance = np.cov(expected.T)
    np.testing.assert_allclose(np.cov(found.T), covariance, atol=0.07 * covariance.max())
    best = LinearSEM(*(part for each in means for part in (each[:, 1:].round(9), each[:, 0])))
    assert jax.jit(LinSEMTS().recommend)(state, task) == best.action_means().argmax()


def test_it_refuses_a_task_with_no_linear_model():
    for name in ("random-benign", "random-graph:nodes=2"):
        with pytest.raises(jaxcb.InputError, match="linsem-ts needs a linear model"):
            jaxcb.simulate("linsem-ts", jaxcb.make_environment(name), horizon=9)


@pytest.mark.slow
def test_graphs_are_data_on_every_back_end(count_compilations):
    options = {"horizon": 100, "runs": 8}
    expected = jaxcb.simulate("linsem-ts", BATCH, **options)
    other = jaxcb.make_environment("random-linear-sem:seed=1", instances=6)
    with count_compilations() as compiled:
        assert (jaxcb.simulate("linsem-ts", other, **options).mean != expected.mean).all()
    assert not compiled
    for backend in ("scan", "cuda-emulated"):
        found = jaxcb.simulate("linsem-ts", BATCH, backend=backend, **options)
        assert found.backend == backend
        assert (found.action_counts == expected.action_counts).all(-1).mean() > 0.9


@pytest.mark.slow
def test_it_keeps_the_contract_and_follows_a_shuffle():
    check_policy("linsem-ts", ENV, horizon=12)
    result = jaxcb.simulate("linsem-ts", ENV, horizon=1000, runs=64, shuffle_actions=True)
    assert result.mean_simple_regret.mean < 0.05 * result.gaps.mean()


def published(shared, number):
    instance = json.loads((shared / "reference/linear-sem.json").read_text())["instances"][number]
    both = np.array([instance[f"{kind}_weights"] for kind in ("observational", "interventional")])
    env = LinearSEM(
        *(part for each in both for part in (each[1:, 1:], each[1:, 0])),
        intervenable=[node - 1 for node in instance["intervenable"]],
        noise_std=instance["noise_variance"] ** 0.5,
    )
    np.testing.assert_allclose(env.action_means(), instance["action_means"], atol=1e-8)
    return env, instance["results"]["linsem-ts"]


@pytest.mark.parametrize("number", [0, 1])
def test_the_authors_trace_gives_their_estimates(shared, number):
    env, reference = published(shared, number)
    task, trace = jaxcb.make_task(env, horizon=9), reference["trace"]
    found = estimates(task, learned(task, np.array(trace["actions"]), np.array(trace["values"])))
    expected = [trace[f"final_{kind}_estimate"][1:] for kind in ("observational", "interventional")]
    np.testing.assert_allclose(found, expected, atol=5e-6)


@pytest.mark.slow
@pytest.mark.parametrize("number", [0, 1])
def test_regret_is_the_authors(shared, number):
    env, reference = published(shared, number)
    policy = LinSEMTS(scale=reference["posterior_variance_factor"] ** 0.5)
    result = jaxcb.simulate(policy, env, horizon=200, runs=3000, curve_points=8, ties="first")
    for source in ("authors", "independent"):
        for rounds, theirs in reference[source]["regret"].items():
            ours = result.curve[:, result.rounds.tolist().index(int(rounds))]
            error = np.hypot(ours.std(ddof=1) / len(ours) ** 0.5, theirs["se"])
            assert abs(ours.mean() - theirs["mean"]) < 4 * error
