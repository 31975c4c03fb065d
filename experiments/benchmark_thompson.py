"""Times Thompson sampling against the same loop in Numba, in CPU time per round.

    taskset -c 0 python experiments/benchmark_thompson.py

Numba is given NumPy's `Generator`, whose Beta and normal draws are its fastest.
"""

import itertools
import time

import numba
import numpy as np

import jaxcb

HORIZON, RUNS, REPEATS = 5000, 64, 3


@numba.njit(fastmath=True)
def numba_run(random, pools, is_beta, marginals, means, gaps):
    actions, contexts = marginals.shape
    size = contexts if pools else actions
    wins, losses, theta = np.zeros(size), np.zeros(size), np.zeros(size)
    regret = 0.0
    for _ in range(HORIZON):
        for cell in range(size):
            if is_beta:
                theta[cell] = random.beta(1 + wins[cell], 1 + losses[cell])
            else:
                variance = 1 / (1 + wins[cell] + losses[cell])
                theta[cell] = wins[cell] * variance + np.sqrt(variance) * random.standard_normal()
        action, best = 0, -1e30
        for candidate in range(actions):
            index = 0.0 if pools else theta[candidate]
            for context in range(contexts if pools else 0):
                index += marginals[candidate, context] * theta[context]
            if index > best:
                action, best = candidate, index
        context, left = 0, random.random() - marginals[action, 0]
        while left >= 0 and context < contexts - 1:
            context += 1
            left -= marginals[action, context]
        reward = 1.0 if random.random() < means[action, context] else 0.0
        cell = context if pools else action
        wins[cell] += reward
        losses[cell] += 1 - reward
        regret += gaps[action]
    return regret


def with_numba(name, posterior, env):
    random, gaps = np.random.default_rng(0), env.action_means().max() - env.action_means()
    problem = name == "c-ts", posterior == "beta", env.marginals.copy(), env.means.copy(), gaps
    return np.array([numba_run(random, *problem) for _ in range(RUNS)])


def with_jaxcb(name, posterior, env):
    return jaxcb.simulate(f"{name}:posterior={posterior}", env, horizon=HORIZON, runs=RUNS).regret


def timed(play, *arguments):
    """The least ns per round of a few calls after the first, and the mean regret."""
    regret, seconds = play(*arguments), []
    for _ in range(REPEATS):
        start = time.process_time()
        play(*arguments)
        seconds.append(time.process_time() - start)
    error = regret.std(ddof=1) / RUNS**0.5
    return min(seconds) / (HORIZON * RUNS) * 1e9, f"{regret.mean():.1f} ± {error:.1f}"


if __name__ == "__main__":
    worst = jaxcb.make_environment("paper-worst-case")
    print("| Policy | jaxcb, ns | Numba, ns | Numba / jaxcb | Regret, jaxcb | Regret, Numba |")
    for posterior, name in itertools.product(("beta", "gaussian"), ("ts", "c-ts")):
        (ours, our_regret), (theirs, their_regret) = (
            timed(play, name, posterior, worst) for play in (with_jaxcb, with_numba)
        )
        print(
            f"| `{name}`, {posterior} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.2f} | "
            f"{our_regret} | {their_regret} |",
            flush=True,
        )
