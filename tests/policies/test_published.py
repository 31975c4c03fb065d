"""Against numbers from the authors' own program."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxcb
from jaxcb._paper import figure2_table

KEY = ["environment", "horizon", "policy"]
# Mean and standard deviation over 2000 runs of github.com/blairbilodeau/adaptive-causal-bandits.
PUBLISHED = pd.DataFrame(
    [
        ("paper-benign", 3000, "ucb", 373.703, 33.043),
        ("paper-benign", 3000, "c-ucb", 22.563, 8.218),
        ("paper-benign", 3000, "c-ucb-2", 469.52, 248.882),
        ("paper-benign", 750, "hac-ucb:trust_marginals=true", 16.229, 1.083),
        ("paper-benign", 3000, "corral:as_released=true", 622.262, 7.059),
        ("paper-benign", 3000, "corral", 385.545, 9.897),
        ("paper-worst-case", 5000, "ucb", 113.884, 10.649),
        ("paper-worst-case", 5000, "c-ucb", 1347.579, 22.45),
        ("paper-worst-case", 5000, "c-ucb-2", 979.195, 22.237),
        ("paper-worst-case", 5000, "hac-ucb:trust_marginals=true", 361.532, 37.584),
        ("paper-worst-case", 5000, "corral:as_released=true", 463.051, 12.724),
        ("paper-worst-case", 5000, "corral", 897.677, 18.531),
    ],
    columns=[*KEY, "mean_regret", "std_regret"],
).assign(runs=2000)


def disagreements(ours, theirs):
    both = theirs.merge(ours, on=KEY, suffixes=("", "_ours"))
    assert len(both) == len(theirs)
    noise = np.sqrt(both.std_regret**2 / both.runs + both.std_regret_ours**2 / both.runs_ours)
    allowed = np.maximum(4 * noise, 0.01 * both.mean_regret)
    return both[~((both.mean_regret - both.mean_regret_ours).abs() < allowed)]


@pytest.fixture(scope="module")
def figure2():
    return pd.DataFrame(figure2_table(runs=300, seed=0))


def test_published_points_agree(figure2):
    assert disagreements(figure2, PUBLISHED).empty


def test_all_of_figure_2_agrees(shared, figure2):
    published = pd.read_csv(shared / "reference" / "figure2.csv")
    assert len(published) == len(figure2) == 126
    assert disagreements(figure2, published).empty


def test_reproduce_writes_the_figure_and_its_table(cli, tmp_path, figure2):
    code, _, _ = cli("reproduce", "--out", tmp_path)
    assert code == 0
    written = pd.read_csv(tmp_path / "figure2.csv")
    assert list(written)[:6] == [*KEY, "mean_regret", "std_regret", "runs"]
    pd.testing.assert_frame_equal(written, figure2)
    flipped = written[written.action_order == "reversed"]
    assert len(flipped) == 11
    assert set(zip(flipped.environment, flipped.policy, strict=True)) == {
        ("paper-benign", "c-ucb-2")
    }
    assert (tmp_path / "figure2.png").read_bytes().startswith(b"\x89PNG")


def test_with_exact_ties_c_ucb_2_finds_the_first_action_at_once():
    env = jaxcb.make_environment("paper-benign", horizon=3000)
    assert np.median(jaxcb.simulate("c-ucb-2", env, horizon=3000, runs=300).regret) < 1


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
