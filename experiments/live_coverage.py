"""How often the table's intervals ever miss in adaptive campaigns that are read after every batch.

python experiments/live_coverage.py [--campaigns 1000] [--batches 20] [--batch-size 96]
"""

import argparse

import numpy as np
import pandas as pd

import jaxcb
from jaxcb._logs.summary import Observations, summarise

MEANS = {
    "screen": [0.71, 0.67, 0.62, 0.61, 0.28, 0.23, 0.21, 0.2, 0.19, 0.18, 0.17, 0.14],
    "equal": [0.5] * 12,
    "rare": [0.06, 0.05, 0.05, 0.04, 0.04, 0.03, 0.03, 0.02, 0.02, 0.02, 0.01, 0.01],
}


def wilson(wins: np.ndarray, counts: np.ndarray, z: float = 1.959964) -> np.ndarray:
    centre = (wins + z**2 / 2) / (counts + z**2)
    half = z * np.sqrt(wins * (counts - wins) / np.maximum(counts, 1) + z**2 / 4) / (counts + z**2)
    return np.array([centre - half, centre + half])


def measure(means: list[float], campaigns: int, batches: int, batch_size: int) -> pd.DataFrame:
    """By action: the share of campaigns with a miss, and the widths over Wilson's."""
    truth = np.array(means)
    played = jaxcb.simulate(
        "ts",
        jaxcb.TabularEnvironment(np.ones((len(truth), 1)), truth[:, None]),
        horizon=batches * batch_size,
        runs=campaigns,
        batch_size=batch_size,
        trajectories=True,
    ).trajectories
    is_played = played.actions[..., None] == np.arange(len(truth))
    # Each is [campaigns, batches, actions].
    counts, wins = (
        x.reshape(campaigns, batches, batch_size, -1).sum(2).cumsum(1)
        for x in (is_played, is_played & (played.rewards[..., None] > 0))
    )
    # An interval depends on its own action's count and wins alone, so each pair is done once.
    base = counts.max() + 1
    pairs, inverse = np.unique((counts * base + wins).ravel(), return_inverse=True)
    (n, k), rows = np.divmod(pairs, base), np.arange(len(pairs))
    observed = Observations(np.tile(rows, 2), np.repeat([1.0, 0.0], len(n)), np.r_[k, n - k])
    table = summarise(list(map(str, rows)), observed, (0, 1))
    ours = table[["low", "high"]].to_numpy().T[:, inverse].reshape(2, *counts.shape)
    theirs = wilson(wins, counts)
    ratio = (ours[1] - ours[0]) / (theirs[1] - theirs[0])

    def ever_missed(ends: np.ndarray) -> np.ndarray:
        return ((truth < ends[0]) | (truth > ends[1])).any(1).mean(0)

    return pd.DataFrame(
        {
            "mean": truth,
            "ever_missed": ever_missed(ours),
            "wilson_ever_missed": ever_missed(theirs),
            "median_width_ratio": np.median(ratio, (0, 1)),
            "greatest_width_ratio": ratio.max((0, 1)),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--campaigns", type=int, default=1000)
    parser.add_argument("--batches", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=96)
    options = parser.parse_args()
    for name, means in MEANS.items():
        table = measure(means, options.campaigns, options.batches, options.batch_size)
        print(f"{name}\n{table.round(3).to_string(index=False)}\n")


if __name__ == "__main__":
    main()
