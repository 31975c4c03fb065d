import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxcb

ENV = jaxcb.make_environment("random-non-benign", actions=5, contexts=3).replace(
    action_labels=list("vwxyz")
)


@pytest.fixture(scope="module")
def results():
    names = ["ucb", "hac-ucb:trust_marginals=true"]
    return [jaxcb.simulate(name, ENV, horizon=250, runs=64) for name in names]


def test_summaries_match_scipy(results):
    first, second = results
    assert first.mean == pytest.approx(first.regret.mean())
    assert first.standard_error == pytest.approx(stats.sem(first.regret))
    assert first.quantiles([0, 0.5]).tolist() == [first.regret.min(), np.median(first.regret)]
    mean, error = jaxcb.paired_difference(first, second)
    assert mean / error == pytest.approx(stats.ttest_rel(first.regret, second.regret).statistic)


def test_the_curve_rises_to_the_regret(results):
    result = results[0]
    assert result.rounds[[0, 1, -1]].tolist() == [3, 5, 250]
    assert (np.diff(result.curve) >= 0).all()
    np.testing.assert_array_equal(result.curve[:, -1], result.regret)


@pytest.mark.parametrize("change", [{"seed": 1}, {"horizon": 9}, {"runs": range(1, 65)}])
def test_unpaired_results_are_refused(results, change):
    other = jaxcb.simulate("ucb", ENV, **{"horizon": 250, "runs": 64} | change)
    with pytest.raises(ValueError, match=next(iter(change))):
        jaxcb.paired_difference(results[0], other)


def test_frames_are_tidy(results):
    result = results[1]
    row = result.to_frame().iloc[9]
    assert (row.policy, row.run, row.regret) == (
        "hac-ucb:trust_marginals=true",
        9,
        result.regret[9],
    )
    assert row.recommended == "vwxyz"[result.recommended[9]]
    assert row.switch_round == result.diagnostics["switch_round"][9]
    curves = result.to_frame(curves=True).set_index(["run", "round"])
    assert curves.regret[9, 5] == result.curve[9, 1]


def test_a_frame_follows_the_axes_of_a_stack():
    batch = jaxcb.make_environment("random-benign", actions=5, contexts=3, instances=3)
    result = jaxcb.simulate(
        "ucb:delta=[0.1,0.2]", batch, horizon=99, runs=[4, 8], instances=[7, 5, 6]
    )
    table = result.to_frame().set_index(["policy", "instance", "run"])
    assert table.regret["ucb:delta=0.2", 7, 8] == result.regret[1, 0, 1]


def test_the_plot_goes_on_the_callers_axes_with_labels_as_typed(results):
    ax = Figure().subplots()
    labels = [r"$750 - $1,000 \bad", "_second"]
    assert jaxcb.plot_regret(dict(zip(labels, results, strict=True)), ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == labels
    first, second = ax.get_lines()
    assert first.get_ydata()[-1] == pytest.approx(results[0].mean)
    assert first.get_linestyle() != second.get_linestyle()
    assert first.get_marker() != second.get_marker()
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(
        results[0].mean + stats.t.ppf(0.975, len(results[0].runs) - 1) * results[0].standard_error
    )
