"""What causal policies lose when they must learn the marginals, over random benign instances.

python experiments/learned_marginals.py [--instances 500] [--horizon 5000]
"""

import argparse

import numpy as np

import jaxcb

BASES, SAMPLES = ("c-ts", "audit-ucb"), (0, 500, 2000)
ACTIONS, CONTEXTS, RUNS = 20, 4, 4


def with_error(values: np.ndarray) -> str:
    return f"{values.mean():.1f} ± {values.std(ddof=1) / np.sqrt(len(values)):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--instances", type=int, default=500)
    parser.add_argument("--horizon", type=int, default=5000)
    arguments = parser.parse_args()
    batch = jaxcb.make_environment(
        "random-benign", actions=ACTIONS, contexts=CONTEXTS, instances=arguments.instances
    )

    def regret(policy: str) -> np.ndarray:
        """By instance. Every policy meets the same noise, so differences are paired."""
        return jaxcb.simulate(policy, batch, horizon=arguments.horizon, runs=RUNS).regret.mean(-1)

    print(f"A={ACTIONS}, Z={CONTEXTS}, T={arguments.horizon}, with standard errors over instances")
    print("| Policy | Marginals | Regret | More than when told |\n| --- | --- | --- | --- |")
    for base in BASES:
        told = regret(base)
        print(f"| {base} | told | {with_error(told)} | |")
        for samples in SAMPLES:
            learned = regret(f"learn-marginals:base={base},samples={samples}")
            loss = with_error(learned - told)
            print(f"| {base} | {samples} samples | {with_error(learned)} | {loss} |")
    print(f"| ts | not used | {with_error(regret('ts'))} | |")


if __name__ == "__main__":
    main()
