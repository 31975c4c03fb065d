"""The rule for ties, which a folder keeps, and the reversed order."""

import json
import shutil

import jax
import numpy as np
import pytest

import jaxcb
from jaxcb import sweeps
from tests import users

from .support import STORED, files_in, play, select, simulate, spec


def test_each_rule_gives_its_own_runs_and_is_not_taken_for_the_other(tmp_path):
    expected = {ties: simulate(ties=ties).regret for ties in ("random", "first")}
    assert (expected["random"] != expected["first"]).any()
    results, _ = play(spec(), tmp_path)
    assert (results.manifest["ties"], results.manifest["version"]) == ("random", 2)
    assert "ties" not in results.summary()
    with pytest.raises(jaxcb.InputError, match='need ties = "random"'):
        play(spec(ties="first"), tmp_path)
    (tmp_path / "manifest.json").unlink()
    with pytest.raises(jaxcb.InputError, match="has results and no manifest"):
        play(spec(ties="first"), tmp_path)
    assert play(spec(), tmp_path)[1] == 0
    results, rounds = play(spec(ties=["first", "random"]), tmp_path)
    assert rounds == 32 * 60
    for ties, regret in expected.items():
        np.testing.assert_array_equal(select(results.runs(), ties=ties, delta=0.1).regret, regret)


@pytest.mark.filterwarnings(
    "ignore:.*may differ from an unbroken", "ignore::jaxcb.GuaranteeWarning"
)
@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_folder_of_version_1_keeps_the_first_for_new_cells_too(tmp_path, has_manifest):
    out = shutil.copytree(STORED, tmp_path / "out")
    given = sweeps.load(out).manifest["spec"]
    if not has_manifest:
        (out / "manifest.json").unlink()
    before = files_in(out)
    with pytest.raises(jaxcb.InputError, match=r'need ties = "first"|no manifest'):
        sweeps.dry_run(given | {"ties": "random"}, out)
    assert files_in(out) == before
    given["policies"].append({"name": "ucb:delta=0.2", "environments": "paper-worst-case"})
    results, rounds = play(given, out)
    assert (rounds, results.manifest["ties"], results.manifest["version"]) == (4 * 60, "first", 2)
    assert set(results.summary()["ties"]) == {"first"}
    expected = simulate("ucb:delta=0.2", runs=4, ties="first").regret
    np.testing.assert_array_equal(select(results.runs(), policy="ucb:delta=0.2").regret, expected)
    assert play(given, out)[1] == 0
    assert not list(out.glob("earlier-*"))


def test_an_option_that_version_1_called_ties_keeps_its_column(tmp_path):
    out = shutil.copytree(STORED, tmp_path / "out")
    path = out / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text())).replace('"delta"', '"ties"'))
    table = sweeps.load(out).summary()
    assert (list(table["policy_ties"][1:3]), set(table["ties"])) == ([0.1, 0.01], {"first"})


def test_under_a_shuffle_the_rules_share_their_runs(tmp_path):
    play(spec(shuffle_actions=True, ties="first"), tmp_path)
    assert play(spec(shuffle_actions=True), tmp_path)[1] == 0
    runs = play(spec(shuffle_actions=True, ties=["first", "random"]), tmp_path)[0].runs()
    first, random = (select(runs, ties=ties).regret for ties in ("first", "random"))
    np.testing.assert_array_equal(first, random)


class Informed(users.Optimist):
    prior: jax.Array = None

    def index(self, state, task, t, key):
        return self.prior


class Declared(Informed):
    prior: jax.Array = jaxcb.field(default=None, by_action=True)


def test_a_table_for_each_action_follows_the_reversed_order_or_is_refused(tmp_path):
    prior = np.array([1.0, 0, 0, 0])
    with pytest.raises(jaxcb.InputError, match=r"Informed\.prior has an entry for each action"):
        sweeps.dry_run(spec(policies=[Informed(prior=prior)], action_order="reversed"))
    with pytest.raises(jaxcb.InputError, match="needs an entry for each of the 4 actions"):
        sweeps.dry_run(spec(policies=[Declared(prior=prior[:3])], action_order="reversed"))
    results, _ = play(spec(policies=[Declared(prior=prior)], action_order="reversed"), tmp_path)
    assert set(results.runs()["recommended"]) == {0}
