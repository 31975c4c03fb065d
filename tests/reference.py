"""Plain float64 NumPy versions of the paper's policies, written from the formulas.

They share no code with the package. The draws come from JAX's own Threefry.
"""

import math

import numpy as np
from jax.extend.random import threefry2x32_p
from scipy.optimize import brentq

NOISE, POLICY = 0, 1


def _hash(key, first, second):
    words = np.broadcast_arrays(*(np.asarray(each, np.uint32) for each in (*key, first, second)))
    return [np.asarray(each) for each in threefry2x32_p.bind(*words)]


def uniforms(stream, horizon, seed=0, instance=0, run=0):
    """`[horizon, 2]`, as the docs on randomness define them."""
    first, second = _hash(_hash(divmod(seed, 2**32), 0, stream), instance, run)
    words = _hash((first, second + np.arange(horizon, dtype=np.uint32)), 1, 0)
    return (np.stack(words, axis=1) >> 8) / 2**24


def first_best(index):
    return int(np.argmax(index >= index.max() - 1e-12 * max(1, abs(index.max()))))


class Counts:
    def __init__(self, size):
        self.n, self.sums = np.zeros(size), np.zeros(size)

    def add(self, place, reward):
        self.n[place] += 1
        self.sums[place] += reward

    def mean(self):
        return self.sums / np.maximum(self.n, 1)

    def bonus(self, delta):
        return np.sqrt(np.log(2 / delta) / (2 * np.maximum(self.n, 1)))


class Learner:
    def __init__(self, marginals, horizon, delta=None):
        self.P, self.T = np.array(marginals), horizon
        self.A, self.Z = self.P.shape
        self.delta = delta or 2 / horizon**2
        self.by_action, self.by_context = Counts(self.A), Counts(self.Z)

    def plain(self):
        return self.by_action.mean() + self.by_action.bonus(self.delta)

    def causal(self):
        return self.P @ (self.by_context.mean() + self.by_context.bonus(self.delta))

    def act(self, t, uniform):
        return first_best(self.index(t))

    def update(self, action, context, reward):
        self.by_action.add(action, reward)
        self.by_context.add(context, reward)


class UCB(Learner):
    def index(self, t):
        return self.plain()


class CUCB(Learner):
    def index(self, t):
        return self.causal()


class CUCB2(Learner):
    def index(self, t):
        reached = self.P[:, self.P.any(axis=0)]
        zeta = (reached / reached.min(axis=0)).sum(axis=1)
        width = math.sqrt(math.log(reached.shape[1] * (t + 1) ** 2) / (2 * (t + 1)))
        return self.P @ self.by_context.mean() + zeta * width


class HACUCB(Learner):
    def __init__(
        self, *problem, slack_scale=1, check_marginals=True, trust_marginals=False, **rest
    ):
        super().__init__(*problem, **rest)
        root = math.sqrt(self.T)
        self.slack = math.sqrt(self.A * self.Z * math.log(self.T)) / self.T**0.25
        self.test_slack = slack_scale * self.slack
        self.survey = self.A * max(1, math.floor(4 * root / self.A)) * check_marginals
        self.forced = self.survey + self.A * math.ceil(root / self.A)
        if trust_marginals:
            self.test_slack, self.survey, self.forced = 0, 0, self.A * round(root / self.A + 1)
        self.cells = np.zeros_like(self.P)
        self.switch_round, self.replaced = -1, False

    def act(self, t, uniform):
        if t < self.forced:
            return t % self.A
        if self.switch_round < 0:
            D = self.plain() - self.causal() + self.test_slack
            low = -2 * self.P @ self.by_context.bonus(self.delta)
            high = 2 * self.by_action.bonus(self.delta) + 2 * self.test_slack
            if not ((low <= D) & (high >= D)).all():
                self.switch_round = t + 1
        return first_best(self.causal() if self.switch_round < 0 else self.plain())

    def update(self, action, context, reward):
        super().update(action, context, reward)
        self.cells[action, context] += 1
        if self.by_action.n.sum() == self.survey:
            observed = self.cells / self.cells.sum(axis=1, keepdims=True)
            if np.abs(observed - self.P).sum(axis=1).max() > 2 * self.slack:
                self.P, self.replaced = observed, True


def mirror_descent(p, rates, losses):
    def terms(shift):
        return 1 / (1 / p + rates * (losses - shift))

    high = (losses + (1 / p - 1) / rates).min()
    shift = brentq(lambda shift: terms(shift).sum() - 1, -1.0, high + 1e-9, xtol=1e-15, rtol=1e-15)
    return terms(shift)


class Corral(Learner):
    def __init__(self, *problem, eta=None, as_released=False):
        super().__init__(*problem)
        self.as_released = as_released
        self.p, self.pbar, self.rho = np.full(2, 0.5), np.full(2, 0.5), np.full(2, 4.0)
        self.eta = np.full(2, eta or 1 / (240 * math.sqrt(2 * self.T) * math.log(self.T) ** 1.5))
        self.bases, self.restarts = [Counts(self.Z), Counts(self.A)], np.zeros(2, int)

    def act(self, t, uniform):
        self.drawn = int(uniform >= self.pbar[0])
        base, level = self.bases[self.drawn], self.rho[self.drawn] * math.log(t + 1)
        n = np.maximum(base.n, 1)
        index = base.mean() + np.sqrt(4 * level / n) + 4 / 3 * level / n
        return first_best(index if self.drawn else self.P @ index)

    def update(self, action, context, reward):
        weight = (self.p if self.as_released else self.pbar)[self.drawn]
        self.bases[self.drawn].add(action if self.drawn else context, reward / weight)
        losses = (np.arange(2) == self.drawn) * (1 - reward) / weight
        self.p, gamma = mirror_descent(self.p, self.eta, losses), 1 / self.T
        if self.as_released:
            first = (1 - gamma) * self.p[0] * gamma / 2
            self.pbar = np.array([first, 1 - first])
            return
        self.pbar = (1 - gamma) * self.p + gamma / 2
        for j in np.flatnonzero(1 / self.pbar > self.rho):
            self.rho[j] = 2 / self.pbar[j]
            self.eta[j] *= math.exp(1 / math.log(self.T))
            self.bases[j] = Counts(len(self.bases[j].n))
            self.restarts[j] += 1


def play(learner, env, **numbers):
    """The actions, contexts and Bernoulli rewards of one run, and its regret after each round."""
    noise, own = (uniforms(stream, learner.T, **numbers) for stream in (NOISE, POLICY))
    cumulative, history = np.cumsum(env.marginals, axis=1), []
    for t in range(learner.T):
        action = learner.act(t, own[t, 0])
        context = int((cumulative[action] <= noise[t, 0]).sum())
        reward = float(noise[t, 1] < env.means[action, context])
        learner.update(action, context, reward)
        history.append((action, context, reward))
    actions, contexts, rewards = map(np.array, zip(*history, strict=True))
    values = (env.marginals * env.means).sum(axis=1)
    return actions, contexts, rewards, np.cumsum(values.max() - values[actions])
