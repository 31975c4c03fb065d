"""Random policies on every back end, against a plain scan of one run at a time.

`python -m tests.backends.test_differential FIRST LAST` tries more of them.
"""

import sys

import jax
import numpy as np
import pytest

import jaxcb
from tests.backends.random_policies import EXACT, RandomPolicy

ENV = jaxcb.make_environment("random-non-benign", actions=5, contexts=4)
# Four runs of each of two policies: a block holds one run, one policy's runs, or both's.
WAYS = [("cpu", 1), ("cpu", 4), ("cpu", 64), ("scan", 8), ("cuda-emulated", 8)]


def differences(program, ways=WAYS):
    """What differs, as (back end, width, statement's number and name)."""
    policies = [RandomPolicy(program, weight) for weight in (3.0, 7.0)]
    names, found, bits = list(enumerate(policies[0].names())), [], {}

    def play(backend, width):
        options = {"horizon": 6, "runs": 4, "curve_points": 1, "block_size": width}
        return jaxcb.simulate(policies, ENV, backend=backend, **options).diagnostics

    def note(way, is_same, first):
        wrong = np.flatnonzero(~is_same.all((0, 1)))
        found.extend((*way, *names[first + place]) for place in wrong)

    plain = play("scan", 1)
    for way in ways:
        try:
            seen = play(*way)
        except jaxcb.InputError as error:
            if way[0] == "cuda-emulated" and "no rule for" in str(error):
                continue
            raise
        note(way, seen["checksums"] == plain["checksums"], 0)
        note(way, np.isclose(seen["totals"], plain["totals"], rtol=0.03), EXACT)
        if way[0] != "scan":
            note(way, seen["last_bits"] == bits.setdefault(way[0], seen["last_bits"]), EXACT)
    return found


def differences_in_its_precision(program):
    # On a card, `scan` would round otherwise than the rest.
    with jax.enable_x64(program % 5 == 4), jax.default_device("cpu"):
        return differences(program)


@pytest.mark.slow
@pytest.mark.parametrize("program", range(1, 5))
def test_a_random_policy_plays_alike_on_every_back_end(program):
    assert differences_in_its_precision(program) == []


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        print(number, differences_in_its_precision(number) or "alike", flush=True)
