"""Linear models with soft interventions, and their random family."""

import json

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.environments import LinearSEM
from jaxcb.testing import check_environment

ARRAYS = ("weights", "bias", "intervened_weights", "intervened_bias")
BATCH = jaxcb.make_environment("random-linear-sem", instances=12)
# One edge is in each matrix alone, and the reward can be acted on.
SMALL = {
    "weights": [[0, 0, 0], [0.8, 0, 0], [0, 0.1, 0]],
    "bias": [1 / 3, 0, -0.2],
    "intervened_weights": [[0, 0, 0], [0, 0, 0], [-0.7, 0.6, 0]],
    "intervened_bias": [-1, 0.4, 0],
    "intervenable": [2, 0, 1],
    "noise_std": 0.5,
}
SUBSETS = [[], [0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]]


def solved(env, subset):
    """The nodes' means, and the effect of each noise on them."""
    weights, bias = env.weights.copy(), env.bias.copy()
    weights[subset], bias[subset] = env.intervened_weights[subset], env.intervened_bias[subset]
    effects = np.linalg.inv(np.eye(len(bias)) - weights)
    return effects @ bias, effects


def test_means_are_those_of_a_solve_in_the_order_of_the_subsets():
    env = LinearSEM(**SMALL)
    expected = [solved(env, subset)[0][-1] for subset in SUBSETS]
    np.testing.assert_allclose(env.action_means(), expected, atol=1e-15)
    assert env.action_labels[::5] == ("do()", "do(X0, Y)")
    task = jaxcb.make_task(env, horizon=9)
    assert task.model.parents.tolist() == np.tri(3, k=-1, dtype=bool).tolist()
    assert [np.flatnonzero(row >= 0).tolist() for row in task.interventions] == SUBSETS
    told = jaxcb.make_task(BATCH, horizon=9).interventions
    for number, means in enumerate(BATCH.action_means()):
        expected = [solved(BATCH[number], row >= 0)[0][-1] for row in np.asarray(told[number])]
        np.testing.assert_allclose(means, expected, atol=1e-14)


def test_the_context_is_every_node_under_its_own_noise():
    env = LinearSEM(**SMALL)
    task, noise = jaxcb.make_task(env, horizon=9), np.float32([0.3, -1, 2])
    for action, subset in enumerate(SUBSETS):
        context, reward = env.step((), action, noise)[1]
        means, effects = solved(env, subset)
        expected = means + effects @ noise / 2
        np.testing.assert_allclose(task.node_values(context), expected, atol=1e-6)
        assert reward == context[-1]


def test_the_gradient_is_that_of_differences_and_keeps_to_the_graph():
    env, mix = BATCH[1], np.linspace(-1, 2, 16)
    gradient = jax.jit(jax.grad(lambda env: env.action_means() @ mix))(env)
    for name in ARRAYS:
        own = getattr(env, name)
        expected = np.zeros(own.shape)
        for place in zip(*own.nonzero(), strict=True):
            moved = own.copy()
            moved[place] += 1e-6
            change = env.replace(**{name: moved}).action_means() - env.action_means()
            expected[place] = change @ mix / 1e-6
        np.testing.assert_allclose(getattr(gradient, name), expected, atol=1e-5)


def test_traced_weights_need_the_graph_and_must_keep_to_it():
    def means(weights, parents):
        return LinearSEM(**SMALL | {"weights": weights, "parents": parents}).action_means()

    env = LinearSEM(**SMALL)
    with pytest.raises(jaxcb.InputError, match="give the mask parents"):
        jax.jit(means)(env.weights, None)
    traced = jax.jit(means)
    np.testing.assert_allclose(traced(env.weights, env.parents), env.action_means(), atol=1e-6)
    assert np.isnan(traced(env.weights.T, env.parents)).all()
    assert np.isnan(traced(env.weights, np.ones((3, 3)))).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": np.eye(3)}, "cycle: 0 -> 0"),
        ({"weights": np.eye(3, k=2)}, "cycle"),
        ({"weights": np.eye(3, k=1) * [0, 1, 0]}, r"after its parents.* order \[1, 0, 2\]"),
        ({"parents": np.eye(3, k=-1, dtype=bool).tolist()}, r"intervened_weights\[2, 0\] is -0.7"),
        ({"parents": np.full((3, 3), 0.5)}, "mask"),
        ({"bias": [0, 0]}, "bias must have shape"),
        ({"weights": 1}, "weights must have shape"),
        ({"bias": [0, np.nan, 0]}, "finite"),
        ({"bias": np.zeros((2, 3)), "intervened_bias": np.zeros((4, 3))}, "must broadcast"),
        ({"intervenable": [3]}, "intervenable"),
        ({"intervenable": [1, 1]}, "repeat"),
        ({"intervenable": [True, False]}, "intervenable"),
        ({"noise_std": -1}, "noise_std"),
        ({"noise_std": [1, 2, 3]}, "one number for all nodes"),
    ],
)
def test_what_is_no_linear_model_is_refused(change, message):
    with pytest.raises(jaxcb.InputError, match=message):
        LinearSEM(**SMALL | change)


def test_the_family_has_its_shapes_and_an_instance_depends_on_its_number_alone():
    def graphs(shape):
        name = f"random-linear-sem:shape={shape}"
        return {str(each) for each in jaxcb.make_environment(name, instances=600).parents}

    assert graphs("chain") == {str(np.eye(5, k=-1))}
    # Each node of the second layer has one of three sets of parents.
    assert (len(graphs("layers")), len(graphs("parallel"))) == (3 * 3, 1 * 2 * 3)
    assert graphs("mixed") == graphs("chain") | graphs("layers") | graphs("parallel")
    sizes = np.abs(BATCH.weights[BATCH.parents == 1])
    assert 0.25 <= sizes.min() < sizes.max() <= 1
    part = jaxcb.make_environment("random-linear-sem", instances=[7, 2])
    jax.tree.map(np.testing.assert_array_equal, part, BATCH[[7, 2]])
    jax.tree.map(
        np.testing.assert_array_equal, jaxcb.make_environment("random-linear-sem"), BATCH[0]
    )
    for options in ("nodes=17", "shape=ring", "width=0"):
        with pytest.raises(jaxcb.InputError, match=options.partition("=")[0]):
            jaxcb.make_environment(f"random-linear-sem:{options}")


def test_a_file_loses_no_digit_and_a_damaged_one_is_refused(tmp_path):
    path = tmp_path / "sem.json"
    nested = jaxcb.stack([BATCH[:3], BATCH[3:6].replace(noise_std=0.1)])
    for env in (nested, BATCH, LinearSEM(**SMALL | {"intervenable": []}), LinearSEM(**SMALL)):
        jaxcb.save_environment(env, path)
        again = jaxcb.load_environment(path)
        assert again.intervenable == env.intervenable
        for name in (*ARRAYS, "parents", "noise_std"):
            np.testing.assert_array_equal(getattr(again, name), getattr(env, name), strict=True)
    document = json.loads(path.read_text())
    lacking = {key: value for key, value in document.items() if key != "noise_std"}
    for damaged in (lacking, document | {"bias": [1]}, document | {"other": 1}):
        path.write_text(json.dumps(damaged))
        with pytest.raises(jaxcb.InputError, match=r"sem\.json: "):
            jaxcb.load_environment(path)


@pytest.mark.slow
def test_it_keeps_the_contract_and_plays_alike_in_sweeps_and_commands(tmp_path, cli):
    check_environment(BATCH[0], draws=4000)
    expected = jaxcb.simulate("linsem-ts", BATCH, horizon=30, runs=4)
    assert expected.action_labels == BATCH.action_labels
    jaxcb.save_environment(BATCH, path := tmp_path / "sem.json")
    tables = [{"name": "random-linear-sem", "instances": 12}, {"file": str(path)}, BATCH]
    spec = {"runs": 4, "horizons": 30, "environments": tables, "policies": ["linsem-ts"]}
    found = sweeps.run(spec, tmp_path / "out").runs().regret
    np.testing.assert_array_equal(found, np.tile(expected.regret.ravel(), 3))
    jaxcb.save_environment(BATCH[0], path)
    options = "--horizon", 30, "--runs", 4, "--out", tmp_path / "run"
    code, output, errors = cli("run", path, "--policy", "linsem-ts", *options)
    assert code == 0 and "linsem-ts" in output, errors
