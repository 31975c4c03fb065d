"""`compare`, and the tables that set policies against each other."""

import re
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxcb
from jaxcb import plots, sweeps

TABLE = jaxcb.make_environment("paper-worst-case", actions=4)
BATCH = jaxcb.make_environment("random-benign", actions=4, instances=5)
ENVIRONMENTS = {"table": TABLE, "batch": BATCH}
RUNS = 40


class Mine(jaxcb.IndexPolicy):
    width: float = 1.0

    def init(self, task):
        return jaxcb.Tally.by_action(task)

    def index(self, state, task, t, key):
        return state.mean + self.width * jnp.sqrt(jnp.log(t + 2.0)) * state.inverse_root


@pytest.fixture(scope="module")
def results():
    return jaxcb.compare(["ucb", "c-ucb", Mine()], ENVIRONMENTS, horizon=[50, 200], runs=RUNS)


def alone(policy, env, **options):
    return jaxcb.simulate(policy, env, horizon=200, runs=RUNS, **options)


def test_each_cell_is_simulates_and_a_batch_is_pooled(results):
    table = results.summary().set_index(["environment", "horizon", "policy"])
    assert len(table) == 12 and results.folder is None and len(results.manifest["cells"]) == 12
    for name, env in ENVIRONMENTS.items():
        row, own = table.loc[name, 200, "Mine"], alone(Mine(), env)
        regret = np.sort(own.regret, axis=None)
        units = own.regret if name == "table" else own.regret.mean(1)
        assert (row.mean_regret, row.standard_error) == pytest.approx(own.pooled)
        assert own.pooled == pytest.approx((regret.mean(), stats.sem(units)))
        tail = np.quantile(regret, 0.99), regret[-len(regret) // 20 :].mean(), regret[-1]
        assert (row.q99, row.tail_mean, row.worst) == pytest.approx(tail)


def test_paired_differences_are_scipys(results):
    found = results.paired_difference("Mine", "ucb").set_index(["environment", "horizon"])
    assert found.equals(results.paired_difference(Mine(), "ucb").set_index(found.index.names))
    for name, env in ENVIRONMENTS.items():
        pair = [alone(each, env).regret for each in (Mine(), "ucb")]
        test = stats.ttest_rel(*(each if name == "table" else each.mean(1) for each in pair))
        row = found.loc[name, 200]
        assert (row.low, row.high) == pytest.approx(test.confidence_interval())
        assert row.difference / row.standard_error == pytest.approx(test.statistic)
    with pytest.raises(jaxcb.InputError, match="policy 'ts'"):
        results.paired_difference("ts", "ucb")
    with pytest.raises(jaxcb.InputError, match="none may stop"):
        results.paired_difference("Mine", "ucb", y="stopping_time")


def test_a_policy_object_means_what_was_played_whatever_the_labels():
    policies = {"Mine": Mine(4.0), "plain": Mine(), "narrow": Mine(0.5)}
    found = jaxcb.compare(policies, TABLE, horizon=200, runs=RUNS)
    right = alone(Mine(), TABLE).mean - alone(Mine(0.5), TABLE).mean
    assert found.paired_difference(Mine(), Mine(0.5)).difference[0] == pytest.approx(right)
    with pytest.raises(jaxcb.InputError, match="width=2 was not played"):
        found.paired_difference(Mine(2.0), "plain")


class OneTable(jaxcb.Environment):
    """Its table is a constant, so no batch of it can be made."""

    pay: float = 0.9
    marginals = np.array([[0.8, 0.2], [0.3, 0.7]])

    def action_means(self):
        return self.pay * self.marginals[:, 1]

    def noise(self, key):
        return jax.random.uniform(key, (2,))

    def step(self, state, action, noise):
        context = (noise[0] < jnp.asarray(self.marginals)[action, 1]).astype(int)
        return state, jaxcb.Outcome(context, (noise[1] < self.pay * context).astype(float))


@pytest.mark.slow
def test_marginal_errors_make_an_axis_for_a_class_that_takes_no_batch():
    def means(error):
        found = jaxcb.compare("c-ucb", OneTable(), horizon=50, runs=8, marginal_error=error)
        return list(found.summary().mean_regret)

    assert means([0, 1.2]) == means(0) + means(1.2)


def bold_rows(latex):
    return [line.partition(" & ")[0] for line in latex.splitlines() if r"\textbf" in line]


def test_the_best_and_its_ties_are_bold():
    policies = {"a": Mine(0.5), "twin": Mine(0.5000001), "wide": Mine(4.0)}
    found = jaxcb.compare(policies, TABLE, horizon=200, runs=RUNS)
    assert bold_rows(found.to_latex()) == ["a", "twin"]
    mean, error = re.search(r"^wide & (\S+) \$\\pm\$ (\S+)", found.to_latex(), re.M).groups()
    own = alone(Mine(4.0), TABLE)
    assert float(error) == pytest.approx(own.standard_error, rel=0.05)
    assert float(mean) == pytest.approx(own.mean, abs=own.standard_error / 10)


def test_a_greater_chance_is_better_and_a_setting_makes_columns():
    found = jaxcb.compare(["ucb", "c-ucb"], TABLE, horizon=200, runs=RUNS, ties=["random", "first"])
    assert bold_rows(found.to_latex(y="chance_of_best")) == ["ucb"]
    assert "Policy & ties=random & ties=first" in found.to_latex()
    assert list(found.paired_difference("ucb", "c-ucb").ties) == ["random", "first"]


AWKWARD = ["[a] 50% of $5 & #1", r"*a_b^c ~\input{x}", "<é|δ> --\n'q' \u03f5\u221aT\u2081"]


@pytest.fixture(scope="module")
def awkward():
    policies = dict(zip(AWKWARD, [Mine(0.5), Mine(), Mine(2.0)], strict=True))
    return jaxcb.compare(policies, {"R&D_1": TABLE}, horizon=[50, 200], runs=RUNS)


def test_names_are_escaped(awkward, tmp_path):
    text = awkward.to_latex(tmp_path / "table.tex")
    assert text == (tmp_path / "table.tex").read_text(encoding="utf-8")
    assert r"{[}a{]} 50\% of \$5 \& \#1 & " in text and r"\multicolumn{2}{c}{R\&D\_1}" in text
    assert r"\input" not in text and r"\textless{}é\textbar{}$\delta$\textgreater{} -{}- " in text
    assert r"$\epsilon$$\surd$T$_{1}$" in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_the_table_compiles(awkward, tmp_path):
    body = awkward.to_latex() + "\n" + awkward.to_latex(transpose=True)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_stacks_files_and_unlabelled_environments(tmp_path):
    jaxcb.save_environment(TABLE, tmp_path / "env.json")
    others = [TABLE.replace(means=TABLE.means / each) for each in (2, 3)]
    found = jaxcb.compare(Mine([0.5, 2]), [*others, tmp_path / "env.json"], horizon=200, runs=RUNS)
    table = found.summary()
    assert list(table.policy[:2]) == ["Mine:width=0.5", "Mine:width=2"]
    assert list(table.environment[:3:2]) == ["TabularEnvironment 1", "TabularEnvironment 2"]
    assert table.mean_regret.iloc[-1] == alone(Mine(2.0), TABLE).mean


def test_what_cannot_be_compared_is_refused_with_the_cause():
    for policies, cause in [([], "got none"), ([Mine], r"give Mine\(\)"), (["ucb"] * 2, "twice")]:
        with pytest.raises(jaxcb.InputError, match=cause):
            jaxcb.compare(policies, TABLE, horizon=200, runs=RUNS)
    with pytest.raises(jaxcb.InputError, match=r"jaxcb\.compare"):
        alone(["ucb", "ts"], TABLE)
    with pytest.raises(jaxcb.InputError, match=r"^compare: policies no\. 2 \(usb\): .*'ucb'"):
        jaxcb.compare(["ts", "usb"], TABLE, horizon=200)


def test_curves_are_read_at_listed_or_logarithmic_rounds(tmp_path):
    every = alone("ucb", TABLE, curve_points=200).curve
    logarithmic = [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 63, 79, 100, 126, 158, 200]
    for points, rounds in [([120, 7, 7], [7, 120, 200]), ("log", logarithmic)]:
        own = alone("ucb", TABLE, curve_points=points)
        assert list(own.rounds) == rounds and (own.curve == every[:, own.rounds - 1]).all()
    spec = {"runs": RUNS, "horizons": [50, 200], "policies": "ucb", "environments": TABLE}
    for _ in range(2):
        sweeps.run(spec | {"curve_points": np.array([7, 120])}, tmp_path)
    curves = sweeps.load(tmp_path).curves()
    assert list(curves["round"]) == [7, 50, 7, 120, 200]
    assert list(curves.mean_regret[2:]) == pytest.approx(every[:, [6, 119, 199]].mean(0))
    for points, cause in [([201], "past the horizon"), ([0], "at least 1"), ("lin", '"log"')]:
        with pytest.raises(jaxcb.InputError, match=cause):
            alone("ucb", TABLE, curve_points=points)
        with pytest.raises(jaxcb.InputError, match=cause):
            jaxcb.compare("ucb", TABLE, horizon=[50, 200], curve_points=points)


def test_a_sweep_is_drawn_on_given_axes_and_scales(results):
    figure = Figure()
    axes = figure.subplots(1, 3)
    assert plots.plot_sweep(results, horizons=[200], ax=axes, log="xy") is figure
    assert [(ax.get_xscale(), ax.get_yscale()) for ax in axes[:2]] == [("log", "log")] * 2
    assert [len(ax.get_lines()) for ax in axes] == [3, 3, 0] and axes[0].get_legend()
    with pytest.raises(jaxcb.InputError, match="4 panels, and ax has 1"):
        plots.plot_sweep(results, ax=axes[0])


def test_only_one_problem_with_two_optima_is_warned_of():
    other = TABLE.replace(means=TABLE.means / 2)
    plots.plot_regret(
        [alone("ucb", each) for each in (TABLE, other, BATCH)], ax=Figure().subplots()
    )
    with pytest.warns(UserWarning, match="different optima"):
        pair = [alone("ucb", TABLE), alone("ucb", TABLE, optimum=0.9)]
        plots.plot_regret(pair, ax=Figure().subplots())
    labelled = jaxcb.TabularEnvironment([[1.0]] * 2, [[0.5], [0.7]], action_labels=["a", "b"])
    lower = labelled.replace(means=[[0.5], [0.6]])
    plots.plot_regret([alone("ucb", each) for each in (labelled, lower)], ax=Figure().subplots())
