"""A sweep's numbers are those of `simulate`, however the cells are batched and cut."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxcb
from jaxcb import sweeps
from jaxcb.sweeps import _job, _schedule
from jaxcb.sweeps._grid import make_grid
from jaxcb.sweeps._spec import read_spec

from .support import (
    ENVIRONMENT,
    WIDTH,
    finish,
    play,
    select,
    simulate,
    spec,
    start,
    summary_of,
    write_spec,
)

FIGURE_2 = Path(__file__).parents[2] / "experiments" / "figure2.toml"
LEADING = ["environment", "horizon", "policy", "mean_regret", "std_regret", "runs"]


def test_every_table_agrees_with_simulate(tmp_path):
    play(spec(horizons=[60, 4]), tmp_path)
    results = sweeps.load(tmp_path)
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert list(summary)[:6] == LEADING
    assert summary[["horizon", "delta"]].to_numpy().tolist() == [
        [60, 0.1],
        [60, 0.01],
        [4, 0.1],
        [4, 0.01],
    ]
    pd.testing.assert_frame_equal(summary, results.summary(), rtol=1e-14)
    for row in results.summary().itertuples():
        direct = simulate(row.policy, jaxcb.make_environment(row.environment), horizon=row.horizon)
        cell = {"policy": row.policy, "horizon": row.horizon}
        assert (row.mean_regret, row.runs) == (direct.regret.mean(), 16)
        assert row.std_regret == direct.regret.std(ddof=1)
        assert row.simple_regret == direct.simple_regret.mean()
        runs = select(results.runs(), **cell)
        np.testing.assert_array_equal(runs["regret"], direct.regret)
        np.testing.assert_array_equal(runs["recommended"], direct.recommended)
        each = select(results.curves(per_run=True), **cell)
        curves = each.pivot(index="run", columns="round", values="regret")
        np.testing.assert_array_equal(curves, direct.curve)
        np.testing.assert_array_equal(curves.columns, direct.rounds)
        mean = select(results.curves(), **cell)
        np.testing.assert_allclose(mean["mean_regret"], curves.mean(), rtol=1e-12)
        np.testing.assert_allclose(mean["standard_error"], curves.sem(), atol=1e-12)


@pytest.mark.parametrize("is_cut", [False, True])
def test_random_families_and_told_marginals(tmp_path, request, is_cut):
    if is_cut:
        request.getfixturevalue("small_pieces")
    family = {"name": "random-non-benign", "actions": 4, "benign_gap": [0.1, 0.6], "instances": 3}
    given = spec(environments=[family], policies=["c-ucb"], runs=8, marginal_error=[0, 0.5])
    results, _ = play(given, tmp_path)
    assert len(list(tmp_path.glob("pieces/*/*.npz"))) == (12 if is_cut else 1)
    assert results.summary()["mean_regret"].nunique() == 4
    for row in results.summary().itertuples():
        env = jaxcb.make_environment(row.environment, instances=3)
        told = jaxcb.perturb_marginals(env.marginals, row.marginal_error, seed=3)
        direct = simulate("c-ucb", env, runs=8, told_marginals=told)
        cell = {"benign_gap": row.benign_gap, "marginal_error": row.marginal_error}
        runs = select(results.runs(), **cell).pivot(index="instance", columns="run")
        np.testing.assert_array_equal(runs["regret"], direct.regret)
        error = direct.regret.mean(1).std(ddof=1) / np.sqrt(3)
        assert (row.runs, row.instances, row.standard_error) == (24, 3, pytest.approx(error))
        assert select(results.curves(), **cell)["standard_error"].iloc[-1] == pytest.approx(error)


def test_files_hold_batches_and_labels(tmp_path, small_pieces):
    batch = jaxcb.make_environment("random-benign", actions=4, instances=[[5, 6], [7, 8]])
    batch = batch.replace(action_labels=list("wxyz"))
    jaxcb.save_environment(batch, tmp_path / "batch.json")
    environments = [{"file": tmp_path / "batch.json", "label": "four"}]
    results, _ = play(spec(environments=environments), tmp_path / "out")
    runs, direct = select(results.runs(), delta=0.1), simulate(env=batch)
    np.testing.assert_array_equal(runs["regret"], direct.regret.ravel())
    assert list(runs["recommended"]) == ["wxyz"[each] for each in direct.recommended.ravel()]


def test_action_labels_are_the_environments_present_ones(tmp_path):
    env, chosen = jaxcb.make_environment(ENVIRONMENT), simulate().recommended
    for labels in ("wxyz", "zyxw"):
        named = {"name": env.replace(action_labels=list(labels)), "label": "one"}
        play(spec(environments=[named]), tmp_path / "out")
        runs = select(sweeps.load(tmp_path / "out").runs(), delta=0.1)
        assert list(runs["recommended"]) == [labels[each] for each in chosen]
    # The manifest keeps labels by name, so namesakes that disagree are left with their numbers.
    namesake = {"name": env, "label": "one", "horizons": 61}
    results, _ = play(spec(environments=[named, namesake]), tmp_path / "out")
    assert set(results.runs()["recommended"]) <= {0, 1, 2, 3}


def test_environment_is_given_each_horizon(tmp_path):
    benign = {"name": "paper-benign", "actions": 4, "horizons": [100, 200]}
    results, _ = play(spec(environments=[benign]), tmp_path)
    for horizon in (100, 200):
        env = jaxcb.make_environment("paper-benign", actions=4, horizon=horizon)
        runs = select(results.runs(), horizon=horizon, delta=0.1)
        np.testing.assert_array_equal(runs["regret"], simulate(env=env, horizon=horizon).regret)


def test_shuffles_batches_and_diagnostics(tmp_path):
    policy = "hac-ucb:trust_marginals=true"
    given = spec(policies=[{"name": policy, "batch_size": 5}], shuffle_actions=True, horizons=3000)
    results, _ = play(given, tmp_path)
    direct = simulate(policy, shuffle_actions=True, batch_size=5, horizon=3000)
    np.testing.assert_array_equal(results.runs()["regret"], direct.regret)
    switch_round = direct.diagnostics["switch_round"]
    np.testing.assert_array_equal(results.runs()["switch_round"], switch_round)
    assert results.summary()["share_switched"].item() == np.mean(switch_round > 0) > 0


def test_reversed_order_is_the_reversed_table(tmp_path):
    given = spec(policies=["c-ucb"], action_order=["original", "reversed"], ties="first")
    results, _ = play(given, tmp_path)
    env = jaxcb.make_environment(ENVIRONMENT)
    backwards = env.replace(marginals=env.marginals[::-1], means=env.means[::-1])
    direct = simulate("c-ucb", backwards, ties="first")
    runs = select(results.runs(), action_order="reversed")
    np.testing.assert_allclose(runs["regret"], direct.regret, rtol=1e-6)
    np.testing.assert_array_equal(runs["recommended"], 3 - direct.recommended)
    assert results.summary()["mean_regret"].nunique() == 2


def test_cells_of_one_shape_share_a_compilation(tmp_path, count_compilations):
    play(spec(), tmp_path / "first")
    policies = [{"name": "ucb", "delta": [0.2, 0.3, 0.4]}]
    environments = [ENVIRONMENT, {"name": "paper-benign", "actions": 4}]
    with count_compilations() as compiled:
        play(spec(policies=policies, environments=environments, horizons=[90, 120]), tmp_path / "b")
    assert compiled == []
    assert len(list(tmp_path.glob("b/pieces/*/*.npz"))) == 2


def test_double_precision_reaches_the_threads(tmp_path):
    with jax.enable_x64():
        results, _ = play(spec(), tmp_path)
        direct = simulate()
    assert direct.curve.dtype == np.float64
    np.testing.assert_array_equal(select(results.runs(), delta=0.1)["regret"], direct.regret)


@pytest.mark.slow
def test_several_devices_give_the_same_summary(tmp_path):
    """The cache folder is a file here, so this also shows that the command can do without it."""
    path = write_spec(tmp_path, runs=5 * WIDTH)
    variables = {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu", "JAXCB_CACHE_DIR": str(path)}
    three = start(path, tmp_path / "three", **variables)
    play(path, tmp_path / "one", devices=jax.devices("cpu")[:1])
    finish(three)
    assert summary_of(tmp_path / "three") == summary_of(tmp_path / "one")


def test_spare_cores_compile_the_later_policies_and_change_no_number(tmp_path, monkeypatch):
    names, prepared = ["ucb", "c-ucb", "c-ucb-2", "uniform"], []
    compiled = _job.compiled
    monkeypatch.setattr(_job, "compiled", lambda plan: prepared.append(plan) or compiled(plan))
    monkeypatch.setattr(_schedule, "cores", lambda: 4)
    results, _ = play(spec(policies=[{"name": name} for name in names]), tmp_path)
    assert {type(plan.policy) for plan in prepared} == {
        type(jaxcb.make_policy(name)) for name in names[2:]
    }
    for name in names:
        found = select(results.runs(), policy=name)["regret"]
        np.testing.assert_array_equal(found, simulate(name).regret)


def test_figure_2_has_the_cells_of_reproduce():
    size = sweeps.dry_run(FIGURE_2)
    assert {cell.setting("ties") for cell in make_grid(read_spec(FIGURE_2)).cells} == {"first"}
    horizons = [*range(500, 3001, 250), *range(500, 5001, 500)]
    assert (size.cells, size.rounds) == (6 * len(horizons), 6 * 300 * sum(horizons))


def test_a_folder_of_format_1_still_opens():
    folder = Path(__file__).parent / "format_1"
    results = sweeps.load(folder)
    stored = pd.read_csv(folder / "summary.csv")
    assert list(results.summary()["policy"]) == ["=1+1", "ucb:delta=0.1", "ucb:delta=0.01"] * 2
    columns = stored.columns.drop("policy")
    pd.testing.assert_frame_equal(results.summary()[columns], stored[columns], rtol=1e-12)
    is_best = results.runs().assign(best=lambda runs: runs.simple_regret == 0)
    chances = is_best.groupby(["environment", "policy"], sort=False)["best"].mean()
    np.testing.assert_array_equal(results.summary()["chance_of_best"], chances)
    cells = ["environment", "policy"]
    tables = [results.runs(), results.curves(per_run=True), results.curves()]
    for table, column in zip(tables, ["regret", "regret", "mean_regret"], strict=True):
        final = table[table.get("round", table["horizon"]) == 60]
        means = final.groupby(cells, sort=False)[column].mean()
        np.testing.assert_allclose(means, stored["mean_regret"], rtol=1e-12)
    switched = results.runs().groupby("policy")["switched"]
    assert switched.count().to_dict() == {"=1+1": 12, "ucb:delta=0.1": 0, "ucb:delta=0.01": 0}
    assert (results.manifest["version"], set(results.summary()["ties"])) == (1, {"first"})
    # It can be extended too: its cells' ids are still those that its spec gives.
    assert sweeps.dry_run(results.manifest["spec"], folder).rounds_left == 0
    with pytest.warns(RuntimeWarning, match="recommend by outcomes"):
        size = sweeps.dry_run(results.manifest["spec"] | {"runs": 5}, folder)
    assert size.rounds_left == size.rounds
