"""The cost of a round: against Numba, against a plain scan, by policy, and on a second core."""

import inspect
import statistics
import time
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import jaxcb
from jaxcb.policies._naming import built_in_policies

from .environments import environment_for, plays_tables
from .timing import least_cpu_seconds, seconds, section, use_cores

# Long enough that a call's fixed cost does not hide a round's.
# The Numba loops give ties to the first action. So did the last release, which has no such keyword.
FIRST = {"ties": "first"} if "ties" in inspect.signature(jaxcb.simulate).parameters else {}
_LEAST_SECONDS = 0.4


def random_table(actions, contexts, **options):
    return jaxcb.make_environment(
        "random-non-benign", actions=actions, contexts=contexts, **options
    )


def worst_case():
    return jaxcb.make_environment("paper-worst-case")


def ratio_cell(ours, theirs, rounds):
    return f"{theirs / ours:.1f}x ({ours / rounds * 1e9:,.0f} vs {theirs / rounds * 1e9:,.0f} ns)"


@section("UCB", "C-UCB", "HAC-UCB, trusted marginals", "Geometric mean", cores=1)
def baseline():
    """The speed-up over a Numba loop on one core, with the CPU time per round of each."""

    def measure(make, horizon, runs):
        import numba_baseline

        env, ratios, cells = make(), [], []
        for policy in numba_baseline.POLICIES:
            ours = partial(jaxcb.simulate, policy, env, runs=runs, **FIRST)
            theirs = partial(numba_baseline.regrets, policy, env, runs=runs)
            rounds = ours(horizon=100).regret.size * horizon
            theirs(horizon=100)
            times = least_cpu_seconds(*(partial(work, horizon=horizon) for work in (ours, theirs)))
            ratios.append(times[1] / times[0])
            cells.append(ratio_cell(*times, rounds))
        return [*cells, f"{statistics.geometric_mean(ratios):.1f}x"]

    yield "paper", partial(measure, worst_case, 5000, 1024)
    yield "2x2", partial(measure, partial(random_table, 2, 2), 5000, 1024)
    yield "256x16", partial(measure, partial(random_table, 256, 16), 5000, 128)
    yield "instances", partial(measure, partial(random_table, 20, 4, instances=4096), 2000, 1)
    yield "one-run", partial(measure, worst_case, 10**7, 1)


@section("Against Numba", "Regret, jaxcb", "Regret, Numba", cores=1)
def thompson():
    """Thompson sampling against a Numba loop: one core, the paper's worst case, 64 runs."""

    def measure(name, posterior):
        import numba_baseline

        env, size = worst_case(), {"horizon": 5000, "runs": 64}
        works = (
            lambda: jaxcb.simulate(f"{name}:posterior={posterior}", env, **size, **FIRST).regret,
            lambda: numba_baseline.thompson_regrets(name, posterior, env, **size),
        )
        regrets = [work() for work in works]
        means = [f"{each.mean():.1f} ± {each.std(ddof=1) / 64**0.5:.1f}" for each in regrets]
        return [ratio_cell(*least_cpu_seconds(*works), 5000 * 64), *means]

    for name in ("ts", "c-ts"):
        for posterior in ("beta", "gaussian"):
            yield f"{name}/{posterior}", partial(measure, name, posterior)


@section("Against Numba", "Simple regret, jaxcb", "Simple regret, Numba", cores=1)
def parallel():
    """`parallel-bandit` against a Numba loop: one core, 50 causes, T=400, 10,000 runs."""
    causes, rare, gap, horizon, runs = 50, 8, 0.3, 400, 10_000

    def measure(shuffles):
        import numba_baseline

        env = jaxcb.make_environment("parallel", causes=causes, rare=rare, gap=gap)
        options = {"horizon": horizon, "runs": runs, "curve_points": 1, "shuffle_actions": shuffles}
        problem = np.where(np.arange(causes) < rare, 0, 0.5), gap, horizon, runs
        works = (
            lambda: jaxcb.simulate("parallel-bandit", env, **options, **FIRST).simple_regret,
            lambda: numba_baseline.parallel_simple_regrets(np.random.default_rng(0), *problem),
        )
        means = [f"{work().mean():.4f}" for work in works]
        return [ratio_cell(*least_cpu_seconds(*works), horizon * runs), *means]

    yield "in-order", partial(measure, False)
    yield "shuffled", partial(measure, True)


@section("ns per round", "First call, extra s", cores=1)
def policies():
    """CPU time on one core: the paper's worst case (or a policy's own kind), 128 runs."""

    def measure(name):
        # What every policy shares, such as starting JAX, is not charged to the first.
        jaxcb.simulate("uniform", worst_case().replace(rewards="gaussian"), horizon=1, runs=128)
        env = environment_for(name)
        work = partial(jaxcb.simulate, name, env, horizon=5000, runs=128, **FIRST)
        first, (later,) = seconds(work, time.process_time), least_cpu_seconds(work)
        # The last release has no runs that stop.
        rounds = getattr(
            result := work(), "stopping_time", np.full(result.regret.shape, 5000)
        ).sum()
        return [f"{later / rounds * 1e9:,.0f}", f"{first - later:.1f}"]

    for name in built_in_policies():
        yield name, partial(measure, name)


@section("Back end", "Rounds", 'Against `backend="scan"`', cores=1)
def scan():
    """Each built-in's speed-up over a plain scan on one core, with the CPU time per round."""

    def measure(name, actions, contexts, runs):
        if name == "parallel-bandit":
            env = jaxcb.make_environment("parallel", causes=min(actions // 2, 200))
        else:
            env = random_table(actions, contexts)
        play = partial(jaxcb.simulate, name, env, runs=runs, curve_points=1)
        # Some policies refuse a horizon in which they cannot try every action.
        horizon = 2 * actions if name == "successive-rejects" else 50
        played = play(horizon=horizon).backend
        play(horizon=horizon, backend="scan")
        while seconds(partial(play, horizon=horizon, backend="scan")) < _LEAST_SECONDS:
            horizon *= 4
        times = least_cpu_seconds(
            *(partial(play, horizon=horizon, backend=each) for each in ("auto", "scan"))
        )
        return [played, f"{runs} x {horizon:,}", ratio_cell(*times, horizon * runs)]

    for actions, contexts, runs in ((20, 2, 64), (200, 50, 64), (1000, 200, 8)):
        for name in [*filter(plays_tables, built_in_policies()), "parallel-bandit"]:
            yield f"{name}/{actions}x{contexts}", partial(measure, name, actions, contexts, runs)


@section("Random ties, against the first", cores=1)
def ties():
    """The cost of the default rule, in CPU time on one core."""

    def measure(name, actions, contexts, runs):
        play = partial(jaxcb.simulate, name, random_table(actions, contexts), runs=runs)
        works = [partial(play, horizon=20_000, ties=each) for each in ("random", "first")]
        random, first = np.min([least_cpu_seconds(*works) for _ in range(2)], 0)
        return [f"{random / first:.2f}"]

    for actions, contexts, runs in ((20, 2, 256), (256, 16, 64)):
        for name in ("ucb", "c-ucb", "hac-ucb:trust_marginals=true"):
            yield f"{name}/{actions}x{contexts}", partial(measure, name, actions, contexts, runs)


@section("With the guards, against without", cores=1)
def guards():
    """What the checks on users' code cost, in CPU time on one core: 20 actions and 512 runs."""

    def measure(level, env, choose=None):
        class Mine(jaxcb.IndexPolicy):
            def init(self, task):
                return jaxcb.Tally.by_action(task)

            def index(self, state, task, t, key):
                return state.mean + jnp.sqrt(level(t, state.count)) * state.inverse_root

            def act(self, state, task, t, key):
                if choose is None:
                    return super().act(state, task, t, key)
                return jaxcb.Choice(choose(key, self.index(state, task, t, key)))

        def unguarded():
            with (
                mock.patch("jaxcb._engine.guards.nans._at_risk", lambda _: set()),
                mock.patch("jaxcb._engine.guards.overflow._at_risk", lambda _: set()),
                mock.patch("jaxcb._engine.run.is_in_range", lambda *_: True),
                mock.patch("jaxcb._engine.waves._WAVES_INSPECTED", 0),
            ):
                guarded()

        guarded = partial(jaxcb.simulate, Mine(), env, horizon=46_000, runs=512)
        on, off = least_cpu_seconds(guarded, unguarded)
        return [f"{on / off:.2f}"]

    class Coins(jaxcb.Environment):
        chances: jax.Array

        def action_means(self):
            return self.chances

        def noise(self, key):
            return jax.random.uniform(key)

        def step(self, state, action, noise):
            return state, jaxcb.Outcome(0, 1.0 * (noise < self.chances[action]))

    yield "t**2", partial(measure, lambda t, n: jnp.log(t**2 + 2), worst_case())
    yield "counts**2", partial(measure, lambda t, n: jnp.log(n**2 + 2), worst_case())
    yield "counts.sum()", partial(measure, lambda t, n: jnp.log(n.sum() + 2), worst_case())
    yield "environment", partial(measure, lambda t, n: 1.0, Coins(np.linspace(0.2, 0.8, 20)))
    choosing = partial(measure, lambda t, n: 1.0, worst_case())
    yield "argmax", partial(choosing, lambda key, index: jnp.argmax(index))
    yield "choice", partial(choosing, lambda key, x: jax.random.choice(key, 20, p=jnp.fmin(x, 1)))


@section("ms", "More than a built-in", cores=1)
def retrace():
    """A repeated small call, for which a user's code is traced again: the best of 30."""

    def measure(bonus):
        class Anytime(jaxcb.IndexPolicy):
            def init(self, task):
                return jaxcb.Tally.by_context(task)

            def index(self, state, task, t, key):
                return jaxcb.mix(task.marginals, state.mean + bonus(t) * state.inverse_root)

        play = partial(jaxcb.simulate, env=worst_case(), horizon=50, runs=8)
        works = partial(play, Anytime()), partial(play, "c-ucb")
        own, built_in = np.min([least_cpu_seconds(*works) for _ in range(10)], 0) * 1e3
        return [f"{own:.0f}", f"{own - built_in:.0f}"]

    def bonus(t):
        return jnp.sqrt(jnp.log(t + 2.0))

    yield "plain", partial(measure, bonus)
    yield "jitted-helper", partial(measure, jax.jit(bonus))


@section("Gain", cores=2)
def cores():
    """A second core, on the paper's worst case with 1024 runs: the median of seven pairs."""

    def measure(policy):
        work = partial(jaxcb.simulate, policy, worst_case(), horizon=5000, runs=1024)
        work()
        times = {1: [], 2: []}
        for count in (1, 2) * 7:
            use_cores(count)
            # Several calls in a row, since threads take a moment to spread over the cores.
            times[count].append(statistics.median(seconds(work) for _ in range(5)))
        gains = [one / two for one, two in zip(*times.values(), strict=True)]
        return [f"{statistics.median(gains):.2f}x"]

    for policy in ("ucb", "c-ucb", "hac-ucb:trust_marginals=true"):
        yield policy.partition(":")[0], partial(measure, policy)
