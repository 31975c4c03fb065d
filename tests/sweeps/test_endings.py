"""Optima, simple regret and users' environments, in specs, flags and plots."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxcb
from jaxcb import plots, sweeps
from tests import structural

TASK = {"name": "lee-bareinboim", "combine": ["pomis", "joint"]}
BASE = {"runs": 8, "horizons": [300], "policies": ["ucb"]}
OWN = """
from tests.structural import Coins

def coins(high: float = 0.8):
    return Coins(__import__("numpy").array([{low}, high]))
"""


def direct(combine, **options):
    env = jaxcb.make_environment("lee-bareinboim", combine=combine)
    return jaxcb.simulate("ucb", env, **{"horizon": 300, "runs": 8} | options)


def axes():
    return Figure().subplots()


def test_a_sweep_takes_an_optimum_and_gives_the_errors_of_its_endings(tmp_path):
    apart = sweeps.run(BASE | {"environments": [TASK]}, out=tmp_path / "apart")
    np.testing.assert_allclose(apart.optima(), [0.773, 0.507], 1e-6)
    with pytest.warns(UserWarning, match="0.507 for ucb on lee-bareinboim:combine=joint and 0.773"):
        plots.plot_sweep(apart, x="combine")
    row, own = apart.summary().iloc[1], direct("joint")
    assert (row.simple_regret, row.simple_regret_error) == pytest.approx(own.mean_simple_regret)
    assert (row.chance_of_best, row.chance_of_best_error) == pytest.approx(own.chance_of_best)

    results = sweeps.run(BASE | {"environments": [TASK], "optimum": 0.773}, out=tmp_path / "one")
    table = results.summary()
    assert list(table.mean_regret) == [direct(each, optimum=0.773).mean for each in TASK["combine"]]
    (line, *_) = plots.plot_sweep(results, y="chance_of_best").axes[0].get_lines()
    assert list(line.get_ydata()) == list(table.chance_of_best) == [1, 0]
    with pytest.raises(jaxcb.InputError, match="known only at the horizon"):
        plots.plot_sweep(results, y="simple_regret", x="round")


@pytest.mark.parametrize(("combine", "share"), [("pomis", 1), ("joint", 0)])
def test_a_share_of_all_or_none_is_not_drawn_as_certain(combine, share):
    options = {"horizon": 300, "runs": 8, "optimum": 0.773}
    swept = jaxcb.compare("ucb", f"lee-bareinboim:combine={combine}", **options)
    result, y = direct(combine, **options), "chance_of_best"
    expected = stats.binomtest(8 * share, 8).proportion_ci(method="wilson")
    for ax in (
        plots.plot_sweep(swept, y=y).axes[0],
        plots.plot_simple_regret(result, y=y, ax=axes()),
    ):
        band = ax.collections[0].get_paths()[0].vertices[:, 1]
        assert (band.min(), band.max()) == pytest.approx(expected)


def test_a_plot_warns_when_its_results_have_different_optima():
    best, joint = direct("pomis"), direct("joint")
    for plot in (plots.plot_regret, plots.plot_simple_regret):
        with pytest.warns(UserWarning, match="0.507 for joint and 0.773 for pomis"):
            plot({"pomis": best, "joint": joint}, ax=axes())
        plot({"pomis": best, "joint": direct("joint", optimum=0.773)}, ax=axes())
    ax = plots.plot_regret(best, ax=axes())
    with pytest.warns(UserWarning, match="different optima"):
        plots.plot_regret(joint, ax=ax)
    ax.clear()
    with warnings.catch_warnings(action="error"):
        plots.plot_regret(joint, ax=ax)


def test_simple_regret_is_drawn_against_the_horizon():
    results = [direct("joint", horizon=horizon) for horizon in (300, 100)]
    (line,) = plots.plot_simple_regret(results, ax=axes()).get_lines()
    expected = [[each.horizon, each.mean_simple_regret.mean] for each in results[::-1]]
    np.testing.assert_allclose(line.get_xydata(), expected)
    with pytest.raises(jaxcb.InputError, match="two results at horizon 300"):
        plots.plot_simple_regret(results[:1] * 2, ax=axes())


@pytest.mark.slow
def test_a_spec_names_a_users_environments(tmp_path):
    (tmp_path / "own.py").write_text(OWN.format(low=0.2))
    spec = tmp_path / "spec.toml"
    spec.write_text("""
runs = 8
horizons = [100, 300]
policies = ["ucb"]
environments = [
    {name = "own:coins", high = [0.8, 0.5]},
    {name = "tests.structural:Coins", chances = [0.2, 0.8]},
    {name = "tests.structural:halfway"},
]
""")
    table = sweeps.run(spec, out=tmp_path / "out").summary()
    coins = [structural.Coins(np.array([0.2, high])) for high in (0.8, 0.5, 0.8)]
    cells = [(env, horizon) for env in coins for horizon in (100, 300)]
    cells += [(structural.halfway(horizon), horizon) for horizon in (100, 300)]
    expected = [jaxcb.simulate("ucb", env, horizon=horizon, runs=8) for env, horizon in cells]
    assert list(table.mean_regret) == [each.mean for each in expected]
    assert list(table.simple_regret) == [each.simple_regret.mean() for each in expected]
    (tmp_path / "own.py").write_text(OWN.format(low=0.3))
    with pytest.raises(jaxcb.InputError, match="the environment own:coins has changed"):
        sweeps.run(spec, out=tmp_path / "out")


@pytest.mark.slow
def test_the_command_takes_a_users_environment_and_an_optimum(cli, tmp_path):
    name = "tests.structural:Coins:chances=[0.2,0.8]"
    options = ["-p", "ucb", "--horizon", 300, "--runs", 8, "--out", tmp_path]
    code, output, _ = cli("run", name, "--optimum", 0.9, *options)
    assert (code, "chance of best" in output) == (0, True)
    env = structural.Coins(np.array([0.2, 0.8]))
    expected = jaxcb.simulate("ucb", env, horizon=300, runs=8, optimum=0.9).mean
    assert pd.read_csv(tmp_path / "run.csv").mean_regret[0] == pytest.approx(expected)
    code, _, errors = cli("run", name, "--marginal-error", 0.1, *options)
    assert code != 0
    assert "--marginal-error needs a table of marginals" in errors


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tests.structural:Coin", "Did you mean 'Coins'"),
        ("tests.structural:Coins", "needs the option chances"),
        ("tests.structural:linear:strenght=2", "Did you mean 'strength'"),
        ("tests.structural:Shifts", "unknown function or jaxcb.Environment subclass"),
        ("tests.absent:Coins", "cannot import tests.absent for the environment"),
        ("os:getcwd", "os:getcwd must give a jaxcb.Environment"),
        ("parallel:causes", "expected key=value"),
    ],
)
def test_a_bad_name_of_a_users_environment(name, message):
    with pytest.raises(jaxcb.InputError, match=message):
        jaxcb.make_environment(name)
