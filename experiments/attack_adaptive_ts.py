"""Attack adaptive-ts at A=10, Z=2, T=2000, and measure the worst environments on fresh runs.

    python experiments/attack_adaptive_ts.py [--seeds 0 1 2] [--out results]

Each seed makes two attacks on each side. One is the search over whole tables. The other evolves
tables of three kinds of action (the best, a leader and a crowd), which have few numbers to get
right. The winners are kept in attacks/, where frontier.py finds them.
"""

import argparse
from pathlib import Path

import numpy as np

import jaxcb
from jaxcb import adversary

POLICY, ACTIONS, HORIZON = "adaptive-ts", 10, 2000
POPULATION, PARENTS, GENERATIONS, TRIAL_RUNS, FRESH_RUNS = 64, 8, 10, 24, 2048


def three_kinds(genes: np.ndarray, is_benign: bool) -> jaxcb.TabularEnvironment:
    """From `[N, 3, 3]`: for each kind, the first context's chance and the two means."""
    rows = np.repeat(genes.clip(1e-4, 1 - 1e-4), [1, 1, ACTIONS - 2], axis=1)
    means = np.broadcast_to(rows[:, :1, 1:] if is_benign else rows[..., 1:], rows[..., 1:].shape)
    return jaxcb.TabularEnvironment(np.stack([rows[..., 0], 1 - rows[..., 0]], -1), means)


def play(env: jaxcb.TabularEnvironment, runs: int, seed: int) -> jaxcb.Result:
    return jaxcb.simulate(
        POLICY, env, horizon=HORIZON, runs=runs, seed=seed, shuffle_actions=True, curve_points=1
    )


def evolve_by_hand(is_benign: bool, seed: int) -> jaxcb.TabularEnvironment:
    """Start from a needle, or from a best action that the context slanders."""
    rng = np.random.default_rng(seed)
    needle = [[1, 0.53, 0.47], [0, 0.53, 0.47], [0, 0.53, 0.47]]
    slandered = [[0, 0.65, 0.65], [0.5, 0.7, 0.25], [0.5, 0.7, 0.25]]
    parents = np.array([needle if is_benign else slandered])
    for spread in np.geomspace(0.2, 0.02, GENERATIONS):
        children = rng.choice(parents, POPULATION - len(parents))
        moves = rng.normal(0, spread, children.shape) * (rng.random(children.shape) < 0.5)
        genes = np.concatenate([parents, (children + moves).clip(0, 1)])
        scores = play(three_kinds(genes, is_benign), TRIAL_RUNS, rng.integers(1, 2**32)).mean
        parents = genes[np.argsort(-scores)[:PARENTS]]
    finalists = three_kinds(parents, is_benign)
    winner = play(finalists, 256, rng.integers(1, 2**32)).mean.argmax()
    return jaxcb.TabularEnvironment(finalists.marginals[winner], finalists.means[winner])


def evolve_by_search(is_benign: bool, seed: int) -> jaxcb.TabularEnvironment:
    space = adversary.Space(ACTIONS, 2, max_benign_gap=0 if is_benign else None)
    return adversary.search(POLICY, space, horizon=HORIZON, seed=seed, runs=128).environment


def main() -> None:
    attacks = {"hand": evolve_by_hand, "search": evolve_by_search}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--attacks", nargs="+", choices=attacks, default=list(attacks))
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    (options.out / "attacks").mkdir(parents=True, exist_ok=True)
    for seed in options.seeds:
        for attack in options.attacks:
            for side in ("overall", "benign"):
                path = options.out / "attacks" / f"{attack}-{side}-{seed}.json"
                if not path.exists():
                    jaxcb.save_environment(attacks[attack](side == "benign", seed), path)
                fresh = play(jaxcb.load_environment(path), FRESH_RUNS, seed=2**32)
                mean, error = fresh.mean / HORIZON, fresh.standard_error / HORIZON
                print(f"{path.stem}: {mean:.4f} ± {error:.4f} per round", flush=True)


if __name__ == "__main__":
    main()
