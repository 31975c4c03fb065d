"""`train` and `harden`, on problems whose best policy is known."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import expit

import jaxcb
from jaxcb import InputError, TabularEnvironment, Tally
from jaxcb.adversary import Space
from jaxcb.training import TrainingInterrupted, harden, train
from jaxcb.training._coordinates import Coordinates
from jaxcb.training._sources import source_of

slow = pytest.mark.slow
EITHER_ORDER = TabularEnvironment(np.ones((2, 1)), [[[0.6], [0.4]], [[0.4], [0.6]]])
TASK = jaxcb.Task(np.full((3, 2), 0.5), 100)


class SoftElim(jaxcb.SoftmaxPolicy):
    """Boutilier et al. (2020), after one play of each action."""

    w: float = 1.0

    def init(self, task):
        return Tally.by_action(task)

    def logits(self, state, task, t):
        score = -2 * (state.mean.max() - state.mean) ** 2 * state.count / self.w**2
        return jnp.where(state.count == 0, jnp.inf, score)


class Leaning(jaxcb.SoftmaxPolicy):
    """Learns nothing, and plays action 0 with chance `sigmoid(1 - (place - 2)^2)`."""

    place: float = 0.5
    unused: float = 3.0

    def init(self, task):
        return ()

    def logits(self, state, task, t):
        return jnp.array([1 - (self.place - 2) ** 2, 0])


def mixed_prior(key):
    """Half benign, a quarter nearly so, and a quarter with independent means."""
    keys = jax.random.split(key, 5)
    weights = jax.random.exponential(keys[0], (10, 2))
    benign = jnp.tile(jax.random.uniform(keys[1], (2,)), (10, 1))
    near = jnp.clip(benign + 0.15 * jax.random.normal(keys[2], (10, 2)), 0, 1)
    kind = jax.random.uniform(keys[3])
    means = jnp.select(
        [kind < 0.5, kind < 0.75], [benign, near], jax.random.uniform(keys[4], (10, 2))
    )
    return TabularEnvironment(weights / weights.sum(1, keepdims=True), means)


@pytest.mark.parametrize("method", ["auto", pytest.param("differences", marks=slow)])
def test_training_finds_a_known_best_and_leaves_other_fields_alone(method):
    seen = []
    trained = train(
        Leaning(),
        EITHER_ORDER[0],
        horizon=16,
        fields=["place"],
        method=method,
        steps=None if method == "auto" else 30,
        progress=lambda *work: seen.append(work),
    )
    assert trained.policy.place == pytest.approx(2, abs=0.1) and trained.policy.unused == 3
    assert trained.method == method.replace("auto", "gradient") and not trained.held_out
    for estimate, place in [
        ((trained.regret, trained.standard_error), trained.policy.place),
        (trained.initial_regret, 0.5),
    ]:
        exact = 16 * 0.2 * expit((place - 2) ** 2 - 1)
        assert abs(estimate[0] - exact) < 4 * estimate[1] < 0.02
    assert seen[-1] == (trained.steps, trained.steps) and trained.history["chosen"].sum() == 1


@slow
def test_soft_elim_reaches_its_best():
    trained = train(SoftElim(), EITHER_ORDER, horizon=200)
    assert trained.initial_regret.mean == pytest.approx(7.2, abs=0.1)
    assert trained.regret + 2 * trained.standard_error <= 4.85


@slow
def test_learned_beats_adaptive_ts_on_new_environments():
    trained = train("learned", mixed_prior, horizon=300)
    assert trained.held_out and trained.regret + 2 * trained.standard_error <= 10


@slow
def test_a_field_that_is_none_is_tuned_by_differences():
    trained = train("ucb", EITHER_ORDER, horizon=200, steps=20)
    deltas = np.geomspace(1e-4, 0.99, 25)
    grid = jaxcb.simulate(jaxcb.policies.UCB(deltas), EITHER_ORDER, horizon=200, runs=2000)
    assert trained.method == "differences" and trained.policy.scale is None
    assert trained.regret < 1.06 * grid.mean.mean(1).min() < trained.initial_regret.mean


class Unchecked(jaxcb.IndexPolicy):
    """Its index is NaN if `level` is negative, and no check says so."""

    level: float = 30.0

    def init(self, task):
        return Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + jnp.sqrt(self.level) * state.inverse_root


@slow
def test_a_field_stays_where_the_policy_works():
    trained = train(Unchecked(), EITHER_ORDER, horizon=200, steps=5)
    assert 0 < trained.policy.level < 2 and trained.regret < trained.initial_regret.mean / 2


class Neural(jaxcb.SoftmaxPolicy):
    network: eqx.nn.MLP

    def init(self, task):
        return Tally.by_action(task)

    def logits(self, state, task, t):
        return 10 * jax.vmap(self.network)(jnp.stack([state.mean, state.inverse_root], 1))


@slow
def test_an_equinox_network_trains_and_ctrl_c_keeps_the_best(tmp_path):
    def press_ctrl_c(done, total):
        if done == 25:
            raise KeyboardInterrupt

    start = Neural(eqx.nn.MLP(2, "scalar", 8, 1, key=jax.random.key(0)))
    with pytest.raises(TrainingInterrupted) as caught:
        train(start, EITHER_ORDER, horizon=49, runs=128, progress=press_ctrl_c)
    trained = caught.value.trained
    assert trained.steps == 25 and trained.method == "gradient"
    assert trained.regret < 0.8 * trained.initial_regret.mean
    trained.save(tmp_path / "neural.json")
    assert eqx.tree_equal(jaxcb.load_policy(tmp_path / "neural.json", like=start), trained.policy)


@slow
def test_the_start_is_kept_if_steps_only_harm_it():
    trained = train(Leaning(2.1), EITHER_ORDER[0], horizon=16, steps=10, optimizer=optax.scale(1.0))
    assert trained.policy.place == 2.1 and trained.history["chosen"].tolist()[0]


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.chain(optax.adam(0.05), optax.contrib.reduce_on_plateau()),
        pytest.param(optax.polyak_sgd(0.1), marks=slow),
    ],
    ids=["plateau", "polyak"],
)
def test_an_optimiser_may_read_the_loss(optimizer):
    options = {"horizon": 16, "fields": ["place"], "steps": 60, "optimizer": optimizer}
    assert train(Leaning(), EITHER_ORDER[0], **options).policy.place == pytest.approx(2, abs=0.3)


@slow
def test_training_cannot_learn_where_the_best_action_is_listed():
    # With ties going first, a bonus near 0 would never leave the first action, which is the best.
    env = jaxcb.make_environment("paper-worst-case")
    trained = train("ucb:scale=1", env, horizon=1000, fields=["scale"], steps=10)
    backwards = TabularEnvironment(env.marginals[::-1], env.means[::-1])
    there = jaxcb.simulate(trained.policy, backwards, horizon=1000, runs=512)
    error = np.hypot(there.standard_error, trained.standard_error)
    assert there.mean < 10 and abs(there.mean - trained.regret) < 4 * error + 1e-3


@slow
def test_a_root_at_zero_is_trained_by_differences():
    class Rooted(Leaning):
        def logits(self, state, task, t):
            return super().logits(state, task, t) + jnp.sqrt(self.place**2 * t)

    env = TabularEnvironment(np.ones((2, 1)), [[0.6], [0.4]])
    trained = train(Rooted(), env, horizon=20, fields=["place"], steps=30)
    assert trained.method == "differences" and trained.policy.place == pytest.approx(2, abs=0.5)


class Uneven(Leaning):
    def logits(self, state, task, t):
        return jnp.array([self.place, 0])


@slow
def test_hardening_finds_the_minimax_lean():
    # Either action may be the better, so an even chance is best, and costs half the horizon.
    space = Space(marginals=np.ones((2, 1)))
    hardened = harden(Uneven(1.5), space, horizon=16, fields=["place"], attacks=3, effort=0.02)
    assert abs(hardened.policy.place) < 0.25
    assert hardened.initial_regret.mean == pytest.approx(16 * expit(1.5), rel=0.03)
    assert hardened.regret == pytest.approx(16 * expit(abs(hardened.policy.place)), rel=0.03)


@slow
def test_hardening_compares_before_and_after_within_each_space():
    def gap_of(action, most):
        def build(gap):
            return TabularEnvironment(np.ones((2, 1)), (0.9 - gap * np.eye(2)[action])[:, None])

        return Space.from_function(build, low=0.0, high=most)

    # One long step overshoots the best chance, so the other space becomes the one most missed.
    budget = {"attacks": 1, "steps": 1, "effort": 0.02, "optimizer": optax.sign_sgd(2.0)}
    spaces, start = [gap_of(0, 0.8), gap_of(1, 0.2)], Uneven(3.0)
    hardened = harden(start, spaces, horizon=16, targets=[8, 1], fields=["place"], **budget)
    assert 0 < hardened.policy.place < 0.5
    table = hardened.by_space
    for column, policy in (("initial_regret", start), ("regret", hardened.policy)):
        exact = 16 * np.array([0.8, 0.2]) * expit(np.array([1, -1]) * policy.place)
        np.testing.assert_allclose(table[column], exact, rtol=0.04)
    assert hardened.regret == pytest.approx(table["regret"][1])
    assert hardened.initial_regret.mean == pytest.approx(table["initial_regret"][1])
    assert repr(hardened).count("from") == 2


@slow
def test_a_batch_is_split_and_a_function_never_repeats():
    def numbers(envs):
        return set(envs.means[:, 0, 0].tolist())

    batch = jaxcb.make_environment("random-benign", actions=2, instances=20)
    source = source_of(batch, 0.25, np.random.default_rng(0))
    used = numbers(source.for_step(32)) | numbers(source.for_choosing(100))
    assert len(used) == 15 and numbers(source.for_testing(100)) == numbers(batch) - used

    def traceable(key):
        return jaxcb.make_environment("random-benign", actions=2, seed=key)

    def in_numpy(key):
        return jaxcb.make_environment("random-benign", actions=2, seed=int(jax.random.bits(key)))

    for function in (traceable, in_numpy):
        source = source_of(function, 0.25, np.random.default_rng(0))
        assert len(numbers(source.for_step(70)) | numbers(source.for_testing(5))) == 75


def test_fields_stay_where_the_policys_checks_allow():
    policy = jaxcb.make_policy("corral:bases=[ucb:scale=none,c-ucb],eta=2")
    assert Coordinates(policy, TASK, None).names == ["eta"]
    for name in ("ucb:delta=0.5,scale=2", "adaptive-ts:budget=0", "hac-ucb:delta=0.1"):
        coordinates = Coordinates(jaxcb.make_policy(name), TASK, None)
        assert jaxcb.policy_name(coordinates.policy(coordinates.start)).startswith(name[:12])
        for far in (-1e9, 1e9):
            coordinates.policy(coordinates.clip(coordinates.start + far)).replace()
    coordinates = Coordinates(jaxcb.policies.UCB(0.5), TASK, None)
    assert 0.999 < coordinates.policy(coordinates.clip([9.0])).delta < 1


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("uniform", {}, "no real-valued field"),
        ("ts", {}, "scale is None.*posterior=gaussian"),
        ("ucb", {"fields": ["delt"]}, "Did you mean 'delta'"),
        ("ucb", {"fields": 5}, "unknown real-valued field of UCB 5"),
        ("ucb", {"method": "gradients"}, "Did you mean 'gradient'"),
        ("ucb:delta=[0.1,0.2]", {}, "one policy"),
        ("ucb", {"optimizer": "adam"}, "optax"),
        ("ucb", {"optimizer": optax.lbfgs()}, "asks for value_fn, as a line search"),
        ("ucb", {"optimizer": optax.lookahead(optax.sgd(1), 5, 0.5)}, "optimizer cannot be used"),
        ("ucb", {"optimum": [0.7, 0.8]}, "optimum must be one number"),
        ("ucb", {"told_marginals": np.ones((2, 2, 1))}, "one .A, Z. table for all"),
        ("ucb", {"environments": "random-benign"}, "must be an environment"),
        ("ucb", {"environments": lambda key: 3}, "expected a jaxcb.Environment"),
        ("ucb", {"steps": 0}, "steps must be"),
        ("ucb:delta=0.1", {"method": "gradient"}, r"no unbiased gradient in UCB\.delta"),
    ],
)
def test_bad_input_is_named(policy, options, message):
    with pytest.raises(InputError, match=message):
        train(policy, **{"environments": EITHER_ORDER, "horizon": 5, **options})
