"""The casino: its law, and the ways in which it is named, batched and stored."""

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb import adversary, sweeps

GREEDY = np.array([[0.1, 0.5, 0.4, 0.2], [0.5, 0.1, 0.2, 0.4]])
UNEVEN = np.array([[0.9, 0.3, 0.1, 0.2], [0.6, 0.1, 0.8, 0.7]])
INTENTS = np.array([0, 1, 1, 0])


def casino(payouts):
    return jaxcb.make_environment("casino", payouts=payouts)


def test_a_batch_pays_charges_and_tells_by_each_instances_hidden_bits():
    payouts = np.stack([GREEDY, UNEVEN])
    batch = jaxcb.stack([jaxcb.make_environment("casino"), casino(UNEVEN)])
    np.testing.assert_array_equal(batch.payouts, casino(payouts).payouts)
    np.testing.assert_array_equal(batch[1].payouts, UNEVEN)
    told = jaxcb.make_task(batch, horizon=1).model.success_rates
    np.testing.assert_allclose(told, [[0.15, 0.15], [0.55, 0.45]], 1e-6)
    result = jaxcb.simulate("uniform", batch, horizon=500, runs=64, trajectories=True)
    for number, theta in enumerate(payouts):
        actions, _, rewards, intents = (each[number] for each in result.trajectories)
        assert intents.mean() == pytest.approx(0.5, abs=0.015)
        for action, intent in np.ndindex(2, 2):
            paid = rewards[(actions == action) & (intents == intent)].mean()
            assert paid == pytest.approx(theta[action, intent == INTENTS].mean(), abs=0.025)
        gap = (theta.max(0) - theta).mean()
        assert result.regret[number].mean() / 500 == pytest.approx(gap, abs=0.006)


@pytest.mark.parametrize(
    ("payouts", "message"),
    [(GREEDY.T, "shape"), (0.5, "shape"), (GREEDY * 3, "lie in"), (GREEDY * np.nan, "finite")],
)
def test_wrong_payouts_are_refused(payouts, message):
    with pytest.raises(jaxcb.InputError, match=f"payouts must .*{message}"):
        casino(payouts)


def test_a_saved_batch_comes_back_whole(tmp_path):
    batch = casino([GREEDY, UNEVEN / 3])
    jaxcb.save_environment(batch, tmp_path / "casino.json")
    loaded = jaxcb.load_environment(tmp_path / "casino.json")
    assert type(loaded) is jaxcb.environments.Casino
    np.testing.assert_array_equal(loaded.payouts, batch.payouts)


@pytest.mark.slow
def test_in_a_spec_a_table_of_payouts_is_one_value_and_a_list_of_them_an_axis(tmp_path):
    tables = [UNEVEN.tolist(), [GREEDY.tolist(), (UNEVEN / 2).tolist()]]
    spec = {
        "runs": 8,
        "horizons": [30],
        "environments": [{"name": "casino", "payouts": table} for table in tables],
        "policies": [{"name": "per-covariate", "base": "ucb"}],
    }
    found = sweeps.run(spec, tmp_path / "out").summary()
    expected = [
        jaxcb.simulate("per-covariate:base=ucb", casino(theta), horizon=30, runs=8).mean
        for theta in (UNEVEN, GREEDY, UNEVEN / 2)
    ]
    np.testing.assert_allclose(sorted(found["mean_regret"]), sorted(expected), 1e-5)


@pytest.mark.slow
def test_a_space_of_payouts_is_played_as_its_members_are():
    space = adversary.Space.from_function(build=casino, low=np.zeros((2, 4)), high=np.ones((2, 4)))
    batch = space.sample(3)
    payouts = jax.tree.leaves(batch)[0]
    options = {"horizon": 30, "runs": 8}
    regrets = [jaxcb.simulate("counterfactual-ts", x, **options) for x in (batch, casino(payouts))]
    np.testing.assert_allclose(*(each.regret for each in regrets), 1e-5)


def test_a_value_of_an_axis_that_is_itself_a_batch_is_refused_with_the_cause():
    table = {"name": "casino", "payouts": [[GREEDY.tolist(), UNEVEN.tolist()]]}
    with pytest.raises(jaxcb.InputError, match=r"make a batch of shape \(2,\)"):
        sweeps.dry_run({"runs": 8, "horizons": 30, "environments": table, "policies": "ts"})
