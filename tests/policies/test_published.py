"""Against numbers from the authors' own program."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcb


def test_with_exact_ties_c_ucb_2_finds_the_first_action_at_once():
    env = jaxcb.make_environment("paper-benign", horizon=3000)
    assert (
        np.median(jaxcb.simulate("c-ucb-2", env, horizon=3000, runs=300, ties="first").regret) < 1
    )


@pytest.mark.parametrize("name", ["benign", "confounded"])
def test_recorded_histories_give_the_recorded_actions(shared, name):
    trace = json.loads((shared / "reference" / "traces" / f"{name}.json").read_text())
    with jax.enable_x64(True):
        task = jaxcb.Task(trace["marginals"], trace["horizon"])
        for label, run in trace["policies"].items():
            policy = jaxcb.make_policy(label)

            def follow(state, seen, policy=policy):
                t, action, context, reward = seen
                choice = policy.act(state, task, t, jax.random.key(0))
                outcome = jaxcb.Outcome(context, reward)
                state = policy.update(state, task, choice._replace(action=action), outcome)
                return state, choice.action

            columns = [range(trace["horizon"]), run["actions"], run["contexts"], run["rewards"]]
            chosen = jax.lax.scan(follow, policy.init(task), [jnp.array(each) for each in columns])[
                1
            ]
            differing = np.flatnonzero(chosen != np.array(run["actions"]))
            # The authors' rounding broke exact ties in two of the first three rounds of one trace.
            assert differing.tolist() == [] or (len(differing) <= 2 and differing.max() < 3), label
