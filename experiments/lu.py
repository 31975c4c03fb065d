"""The two comparisons of Lu et al. (2020), at their widths and at others.

python experiments/lu.py
"""

import itertools

import jaxcb

SCALES = [0.1, 0.25, 1, 2]
FEATURES = {"features": list(itertools.product([1, 2], repeat=4))}
GAUSSIAN = {"posterior": "gaussian"}
LINEAR = {"cl-ucb": FEATURES, "c-ucb": {}, "ucb": {}}
LINEAR |= {"cl-ts": FEATURES, "c-ts": GAUSSIAN, "ts": GAUSSIAN}
EMAIL = [
    "c-ts",
    "c-ucb:scale=[1,2]",
    "ts",
    "ucb:scale=[1,2]",
    "exp4:rate=[fixed,adaptive,best-of-both]",
]


def main() -> None:
    linear = {
        f"{name}, scale {scale}": jaxcb.make_policy(name, scale=scale, **options)
        for (name, options), scale in itertools.product(LINEAR.items(), SCALES)
    }
    for policies, name, horizon in [(EMAIL, "lu-email", 5000), (linear, "lu-linear", 1000)]:
        table = jaxcb.compare(policies, name, horizon=horizon, runs=128).summary()
        print(
            table[["environment", "policy", "mean_regret", "standard_error"]].round(1).to_string()
        )


if __name__ == "__main__":
    main()
