"""Contexts with many parts and no table: what carries them, and what is refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb
from experiments.benchmarks.environments import plays_tables
from jaxcb._core.batches import instance_shape
from jaxcb.policies._naming import built_in_policies
from jaxcb.testing import check_environment, check_policy
from tests import users
from tests.structural import Coins, Linear, linear

pytestmark = pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")

CAUSES = jaxcb.make_environment("parallel", causes=30, rare=3)
REVERSED = {"runs": 1, "horizons": 9, "environments": [CAUSES], "policies": ["c-ucb"]}
REVERSED["action_order"] = "reversed"
NEED_NO_TABLE = [
    *("ucb", "uniform", "kl-ucb", "moss", "ts"),
    *("parallel-bandit", "general-causal", "successive-rejects", "tsallis-inf", "track-and-stop"),
]
NEED_A_TABLE = [x for x in built_in_policies() if plays_tables(x) and x not in NEED_NO_TABLE]


def assert_same(first, second):
    jax.tree.map(np.testing.assert_array_equal, first, second)


@pytest.mark.parametrize("name", NEED_A_TABLE)
def test_a_policy_that_needs_the_table_is_refused_by_name(name):
    with pytest.raises(jaxcb.InputError, match=f"^{name} needs a table of marginals.* Causes has"):
        jaxcb.simulate(name, CAUSES, horizon=10)


@pytest.mark.parametrize("name", [*NEED_NO_TABLE, "corral:bases=[ucb,ucb]"])
@pytest.mark.slow
def test_every_other_policy_traces(name):
    regret = jax.eval_shape(lambda: jaxcb.rollout(name, CAUSES, horizon=99, shuffle_actions=True))
    assert regret.action_counts.shape == (61,)


@pytest.mark.parametrize(
    "read",
    [
        lambda table, x: table @ x,
        lambda table, x: x @ table.T,
        lambda table, x: x * table,
        lambda table, x: jnp.dot(table, x),
        lambda table, x: jnp.asarray(table),
        lambda table, x: jnp.where(table > 0, 1, 0),
        lambda table, x: jnp.zeros(table.shape),
        lambda table, x: jnp.arange(table.shape[1]),
        lambda table, x: jnp.einsum("az,z->a", table, x),
        lambda table, x: jaxcb.mix(table, x),
        lambda table, x: table[:, 0],
    ],
)
def test_a_users_policy_is_refused_however_it_reads_the_table(read):
    class Reader(jaxcb.IndexPolicy):
        def init(self, task):
            return ()

        def index(self, state, task, t, key):
            return read(task.marginals, jnp.ones(2))

    with pytest.raises(ValueError, match="Reader needs a table of marginals"):
        jaxcb.simulate(Reader(), CAUSES, horizon=10)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("told_marginals", lambda: jaxcb.simulate("ucb", CAUSES, horizon=9, told_marginals=[[1]])),
        ("LivePolicy", lambda: jaxcb.LivePolicy.for_environment("ucb", CAUSES, horizon=9)),
        ("diagnose", lambda: jaxcb.diagnose(CAUSES, horizon=9)),
        (": c-ucb", lambda: jaxcb.sweeps.dry_run(REVERSED)),
        ("save_environment", lambda: jaxcb.save_environment(CAUSES, "unwritten.json")),
        ("a table of means", lambda: jaxcb.benign_gap(CAUSES)),
        ("smoothing", lambda: jaxcb.adversary.smoothed_regret("ucb", CAUSES, horizon=9)),
    ],
)
def test_all_else_that_needs_the_table_is_refused_by_name(name, call):
    with pytest.raises(jaxcb.InputError, match=f"{name}.* Causes"):
        call()


@pytest.mark.slow
def test_a_pytree_context_is_kept_in_trajectories():
    env, options = linear(), {"horizon": 50, "shuffle_actions": True}
    # It counts the actions by the marginals' shape, and otherwise ignores the context.
    result = jaxcb.simulate(users.Optimist(), env, runs=8, trajectories=True, **options)
    actions, contexts, rewards = result.trajectories
    assert (contexts["x"].shape, contexts["high"].shape) == ((8, 50, 3), (8, 50))
    np.testing.assert_allclose(contexts["x"] @ env.weights, rewards, atol=1e-5)
    np.testing.assert_array_equal(contexts["high"], contexts["x"][..., 0] > 0)
    gaps = 0.25 - np.array([0, 0.25, -0.1, 0.2])
    np.testing.assert_allclose(result.regret, gaps[actions].sum(1), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "make"),
    [
        ("general-causal", linear),
        ("parallel-bandit", lambda n: jaxcb.make_environment("parallel", causes=30, rare=n)),
    ],
)
def test_batches_rollouts_and_back_ends_play_the_same_runs(policy, make):
    options = {"horizon": 60, "shuffle_actions": True, "batch_size": 2}
    batch = jaxcb.stack([make(1), make(3)])
    played = jaxcb.simulate(policy, batch, runs=4, trajectories=True, **options)
    alone = jaxcb.rollout(policy, batch[1], instance=1, run=2, trajectory=True, **options)
    assert_same(alone.trajectory, jax.tree.map(lambda leaf: leaf[1, 2], played.trajectories))
    assert alone.recommended == played.recommended[1, 2]
    for backend in ("scan", "cuda-emulated"):
        other = jaxcb.simulate(policy, batch, runs=4, trajectories=True, backend=backend, **options)
        assert_same(other.recommended, played.recommended)
        jax.tree.map(
            lambda ours, theirs: np.testing.assert_allclose(1.0 * ours, theirs, atol=1e-5),
            other.trajectories,
            played.trajectories,
        )


def test_the_instances_of_a_batch_are_found_without_marginals():
    coins = [Coins(np.array([0.2, high])) for high in (0.8, 0.5, 0.3)]
    batch = jaxcb.stack(coins)
    assert [instance_shape(each) for each in (coins[0], batch, batch[0], batch[1:])] == [
        (),
        (3,),
        (),
        (2,),
    ]
    assert instance_shape(jaxcb.stack([batch, batch])) == (2, 3)
    mapped = jax.vmap(lambda scale: jax.tree.map(lambda x: scale * x, linear()))(jnp.ones(5))
    assert isinstance(mapped, Linear)
    assert instance_shape(mapped) == (5,)
    result = jaxcb.simulate("uniform", batch, horizon=4, trajectories=True)
    np.testing.assert_allclose(result.gaps, [[0.6, 0], [0.3, 0], [0.1, 0]], 1e-6)
    assert (result.trajectories.contexts[1] == 7).all()


class Told(jaxcb.Policy):
    """Plays the action that it is told sets X2 to 1, and sums that action's likelihoods."""

    def init(self, task):
        assert ("X2", "Y") in task.graph.edges
        return jnp.zeros(task.actions)

    def act(self, state, task, t, key):
        return jaxcb.Choice(jnp.argmax(task.interventions[:, 1] == 1))

    def update(self, state, task, choice, outcome):
        return state + task.log_likelihood(outcome.context)

    def recommend(self, state, task):
        return jnp.argmax(state)


def test_what_the_task_tells_follows_a_shuffle():
    result = jaxcb.simulate(Told(), CAUSES, horizon=9, runs=8, shuffle_actions=True)
    assert CAUSES.action_labels[4] == "do(X2=1)"
    assert (result.action_counts[:, 4] == 9).all()
    assert (result.recommended == 4).all()


@pytest.mark.slow
def test_the_checkers_take_an_environment_with_no_table():
    check_environment(linear())
    check_policy("general-causal", linear())

    class Wrong(Linear):
        def action_means(self):
            return self.shifts @ self.weights

    with pytest.raises(AssertionError, match="pay the mean that action_means gives"):
        check_environment(Wrong(**vars(linear())))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "general-causal needs the law of the context.* neither marginals nor a told_model"),
        ({"told_model": jaxcb.CausalModel()}, "CausalModel does not define draw_context"),
        ({"told_model": "X -> Y"}, "told_model must be a jaxcb.CausalModel"),
        ({"told_model": jaxcb.CausalModel(interventions=[[0]])}, "a row for each of the 2 actions"),
        ({"action_means": lambda self: 0.5}, r"one number per action, got shape \(\)"),
    ],
)
def test_a_model_that_falls_short(members, message):
    env = type("Own", (Coins,), members)(np.array([0.2, 0.8]))
    with pytest.raises(jaxcb.InputError, match=message):
        jaxcb.simulate("general-causal", env, horizon=5)
