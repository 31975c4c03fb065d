import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxcb
from jaxcb._core.jaxprs import reached_outputs
from jaxcb.policies import LearnMarginals
from jaxcb.policies._naming import built_in_policies
from jaxcb.sweeps._grid import make_grid
from jaxcb.sweeps._spec import read_spec
from tests import reference
from tests.sweeps.support import spec

from .support import BENIGN, MARGINALS, play

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")]

PRIOR = np.random.default_rng(0).uniform(0, 3, (5, 3))
TASK = jaxcb.make_task(BENIGN, horizon=400)


def estimate(counts):
    return (counts + 1 / counts.shape[-1]) / (counts.sum(-1, keepdims=True) + 1)


class LearningCUCB(reference.CUCB):
    def __init__(self, counts, horizon):
        super().__init__(estimate(counts), horizon)
        self.counts = counts.copy()

    def update(self, action, context, reward):
        super().update(action, context, reward)
        self.counts[action, context] += 1
        self.P = estimate(self.counts)


class Witness(jaxcb.Policy):
    """Plays the actions in turn, and sums the tables under which it is updated."""

    diagnostics_by_action = ("updated", "last")

    def validate(self, task):
        assert task.model is None
        assert np.ptp(task.marginals) == 0

    def init(self, task):
        assert task.model is None
        return jax.jit(lambda task: jnp.zeros_like(task.marginals))(task)

    def act(self, state, task, t, key):
        return jaxcb.Choice(task.in_turn(t))

    def update(self, state, task, choice, outcome):
        return state + task.marginals

    def diagnostics(self, state, task):
        assert task.model is None
        return {"updated": state, "last": task.marginals}


class Copier(Witness):
    def init_at_random(self, task, key):
        return jax.jit(jnp.log)(task.marginals)


@pytest.mark.parametrize("prior", [None, PRIOR])
def test_every_round_matches_numpy_on_the_same_draws(prior):
    with jax.enable_x64(True):
        result = play(LearnMarginals("c-ucb", prior), BENIGN)
    for run in range(4):
        learner = LearningCUCB(np.zeros((5, 3)) if prior is None else prior, 400)
        actions, *_ = reference.play(learner, BENIGN, run=run)
        np.testing.assert_array_equal(result.trajectories.actions[run], actions)


def test_the_told_marginals_change_nothing():
    told = (MARGINALS, MARGINALS[::-1])
    first, second = (play("learn-marginals", BENIGN, told_marginals=each) for each in told)
    np.testing.assert_array_equal(first.trajectories.actions, second.trajectories.actions)
    np.testing.assert_array_equal(first.recommended, second.recommended)


def test_late_outcomes_update_the_base_under_the_table_that_chose_even_in_a_shuffle():
    result = play(LearnMarginals(Witness(), PRIOR), BENIGN, 40, batch_size=8, shuffle_actions=True)
    for run, (actions, contexts, _) in enumerate(zip(*result.trajectories, strict=True)):
        counts, total = PRIOR.copy(), 0
        for batch in np.arange(40).reshape(5, 8):
            total += 8 * estimate(counts)
            np.add.at(counts, (actions[batch], contexts[batch]), 1)
        np.testing.assert_allclose(result.diagnostics["updated"][run], total, rtol=1e-5)
        np.testing.assert_allclose(result.diagnostics["last"][run], estimate(counts), rtol=1e-5)


def test_the_base_is_told_no_model():
    task = jaxcb.make_task(jaxcb.make_environment("asia"), horizon=10)
    assert task.model is not None
    policy = LearnMarginals(Witness())
    policy.validate(task)
    np.testing.assert_allclose(
        policy.diagnostics(policy.init(task), task)["last"], 1 / task.contexts
    )


def test_each_run_draws_its_own_sample_from_the_told_marginals():
    told = np.vstack([[0.5, 0, 0.5], MARGINALS[:4]])
    policy = LearnMarginals(Witness(), samples=502)
    result = jaxcb.simulate(policy, BENIGN, horizon=1, runs=512, told_marginals=told, ties="first")
    sizes = np.array([101, 101, 100, 100, 100])[:, None]
    counts = result.diagnostics["updated"] * (sizes + 1) - 1 / 3
    np.testing.assert_allclose(counts, counts.round(), atol=1e-4)
    counts, possible = counts.round(), told > 0
    assert not counts[:, ~possible].any()
    expected = (512 * sizes * told)[possible]
    assert stats.chisquare(np.float64(counts).sum(0)[possible], expected, ddof=4).pvalue > 0.01
    np.testing.assert_allclose(counts.var(0), sizes * told * (1 - told), rtol=0.25)


@pytest.mark.parametrize(
    "base",
    [
        *("phased-elimination", "general-causal"),
        *("dynamic-balancing:bases=[ts,cl-ts]", "learn-marginals:samples=5", Copier()),
    ],
)
def test_a_base_that_would_keep_the_first_table_is_refused(base):
    with pytest.raises(jaxcb.InputError, match="its init reads the values of the marginals"):
        play(LearnMarginals(base), BENIGN)


def test_a_base_that_needs_the_zeros_is_refused():
    with pytest.raises(jaxcb.InputError, match="every action may reach every context"):
        play("learn-marginals:base=parallel-bandit", jaxcb.make_environment("parallel", causes=2))


def test_a_linear_base_is_refitted_to_the_latest_table():
    policy, rng = LearnMarginals("cl-ucb"), np.random.default_rng(0)
    state, update = policy.init(TASK), jax.jit(policy.update)
    choice = jax.jit(policy.act)(state, TASK, 0, jax.random.key(0))
    actions, contexts = (rng.integers(size, size=60) for size in TASK.marginals.shape)
    rewards, counts = rng.random(60), np.zeros(TASK.marginals.shape)
    for action, context, reward in zip(actions, contexts, rewards, strict=True):
        state = update(state, TASK, choice._replace(action=action), jaxcb.Outcome(context, reward))
        counts[action, context] += 1
    table = (counts + 1 / TASK.contexts) / (counts.sum(1, keepdims=True) + 1)
    seen = table[actions]
    theta = np.linalg.solve(np.eye(TASK.contexts) + seen.T @ seen, seen.T @ rewards)
    np.testing.assert_allclose(jax.jit(policy._now)(state, TASK)[0].fit.fitted, table @ theta, 1e-4)


@pytest.mark.filterwarnings("ignore::jaxcb.GuaranteeWarning")
def test_every_other_built_in_is_taken_and_never_reads_the_true_table():
    refused = {"phased-elimination", "general-causal", "track-and-stop", "nsts", "sts"}
    names = [name for name, kind in built_in_policies().items() if kind._plays_any_table]
    for name in sorted(set(names) - refused):
        policy, key = LearnMarginals(name), jax.random.key(0)
        policy.validate(TASK)

        def one_round(marginals, policy=policy, key=key):
            task = TASK.replace(marginals=marginals)
            state = policy.init_at_random(task, key)
            choice = policy.act(state, task, jnp.int32(0), key)
            state = policy.update(state, task, choice, jaxcb.Outcome(jnp.int32(0), jnp.float32(1)))
            return choice, state, policy.recommend(state, task), policy.diagnostics(state, task)

        assert not any(reached_outputs(jax.make_jaxpr(one_round)(TASK.marginals), [True])), name


@pytest.mark.parametrize(
    "name",
    [
        "learn-marginals:base=ucb:delta=0.1",
        "learn-marginals:base=ucb:delta=0.1,samples=500",
        "learn-marginals:base=[c-ucb:delta=0.1,scale=2],prior=[[1,2],[3,4.5]]",
        "learn-marginals:base=[corral:bases=[ucb,c-ucb],eta=2],samples=3",
        "learn-marginals:base=[tests.users:Awkward:epsilon=0.5,warm_up=7]",
        "dynamic-balancing:bases=[learn-marginals:base=[ucb:delta=0.1,scale=2],samples=3,ts]",
    ],
)
def test_nested_options_survive_names_and_files(name, tmp_path):
    jaxcb.save_policy(jaxcb.make_policy(name), tmp_path / "policy.json")
    assert jaxcb.policy_name(jaxcb.load_policy(tmp_path / "policy.json")) == name


def test_a_live_file_keeps_the_options_and_each_open_tickets_table(tmp_path):
    name = "learn-marginals:base=[c-ts:posterior=gaussian,scale=2],samples=7"
    live = jaxcb.LivePolicy.for_environment(name, BENIGN, horizon=100)
    tickets = [live.select() for _ in range(4)]
    live.observe(tickets[3], context=1, reward=0)
    live.save(tmp_path / "live.json")
    copy = jaxcb.LivePolicy.load(tmp_path / "live.json")
    for each in (live, copy):
        for ticket in tickets[:3]:
            each.observe(ticket, context=2, reward=0)
    assert [live.select() for _ in range(20)] == [copy.select() for _ in range(20)]


def test_the_bases_traits_are_passed_on():
    assert not LearnMarginals("exp4").learns_from_logs
    assert LearnMarginals("uniform").only_explores
    assert [LearnMarginals(name).pools_by_context for name in ("ts", "c-ts")] == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("prior=500", "give samples"),
        ("prior=[[1,-1]]", "at least 0"),
        ("prior=[[1,1,1]]", r"shape \(5, 3\)"),
        ("samples=-1", "samples"),
        ("base=[ucb,ts]", "base must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(jaxcb.InputError, match=message):
        play(f"learn-marginals:{options}")


def test_it_keeps_the_contract_with_both_prior_samples():
    jaxcb.testing.check_policy(LearnMarginals("c-tsallis", PRIOR, samples=23))


def test_bases_and_samples_are_axes_of_a_sweep():
    bases = ["c-ts", "c-ucb:delta=0.1,scale=2"]
    policies = [
        {"name": "learn-marginals", "base": bases, "samples": [0, 5]},
        {"name": "learn-marginals:base=[ucb:delta=0.1,scale=2],samples=5"},
    ]
    assert [cell.policy.name for cell in make_grid(read_spec(spec(policies=policies))).cells] == [
        "learn-marginals",
        "learn-marginals:samples=5",
        "learn-marginals:base=[c-ucb:delta=0.1,scale=2]",
        "learn-marginals:base=[c-ucb:delta=0.1,scale=2],samples=5",
        "learn-marginals:base=[ucb:delta=0.1,scale=2],samples=5",
    ]
