"""The suite, its shipped scores, and what it writes."""

import html.parser
import re
from importlib import resources

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxcb
from jaxcb import benchmark
from jaxcb.benchmark._suite import EVERYTHING

SHIPPED = pd.read_csv(resources.files(benchmark) / f"scores-{benchmark.VERSION}.csv")
PAPER = ["paper-benign", "paper-worst-case"]


class Pooled(jaxcb.IndexPolicy):
    width: float = 1.0

    def init(self, task):
        return jaxcb.Tally.by_context(task)

    def index(self, state, task, t, key):
        bonus = self.width * jnp.sqrt(jnp.log(t + 2.0)) * state.inverse_root
        return jaxcb.mix(task.marginals, state.mean + bonus)


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    return benchmark.run(Pooled(), tmp_path_factory.mktemp("card"), problems=[*PAPER, "linear"])


def test_its_scores_are_simulates_and_what_does_not_apply_has_its_reason(card):
    table = card.summary().set_index("problem")
    own = jaxcb.simulate(Pooled(), jaxcb.make_environment(PAPER[1]), horizon=3000, runs=128)
    assert table.mean_regret[PAPER[1]] == own.mean and table.worst[PAPER[1]] == own.regret.max()
    rivals = SHIPPED[SHIPPED.problem == PAPER[1]].mean_regret
    assert table["rank"][PAPER[1]] == 1 + (rivals < own.mean).sum()
    assert "table of marginals" in table.skipped["linear"] and list(card.skipped) == ["linear"]


def test_the_table_sets_each_row_against_its_best_built_in():
    row = SHIPPED[SHIPPED.problem == "linear"].iloc[0].to_dict() | {"mean_regret": 5000.0}
    on_a_table = SHIPPED[SHIPPED.problem == PAPER[0]].iloc[0].to_dict()
    text = benchmark.Scorecard("mine", [on_a_table, row], {}).to_latex()
    (line,) = re.findall(r"^linear & .*", text, re.M)
    (bold,) = re.findall(r"\\textbf\{(.*?)\}", line)
    best = SHIPPED[SHIPPED.problem == "linear"].mean_regret.min()
    assert float(bold) == pytest.approx(best, rel=0.02)


def test_a_leagues_score_is_a_geometric_mean_of_ratios(card):
    means = SHIPPED.pivot(index="policy", columns="problem", values="mean_regret")[PAPER].dropna()
    expected = np.sqrt(((means + 1) / (means.min() + 1)).prod(axis=1))
    ranking = card.ranking().set_index("policy")
    assert ranking.score.drop(card.policy).to_dict() == pytest.approx(expected.to_dict())
    assert (ranking.low < ranking.score).all() and (ranking.score < ranking.high).all()
    assert ranking["rank"].between(ranking.best_rank, ranking.worst_rank).all()
    assert ranking.worst_rank.iloc[0] < ranking.best_rank.iloc[-1]


def test_the_page_stands_alone_and_keeps_text_as_text(card):
    name = '<script src="x">&'
    scores = card.summary().dropna(subset="mean_regret")
    page = benchmark.Scorecard(name, scores.to_dict("records"), {"linear": "<img src=y>"}).to_html()
    tags, texts, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(page)
    assert not {"script", "img", "link", "src", "href"} & set(tags) and "svg" in tags
    assert name in texts and ": <img src=y>" in texts
    assert texts[texts.index("Where it is weakest") + 2] == "paper-worst-case"


def test_it_resumes_and_never_gives_another_policys_runs(tmp_path, monkeypatch):
    first = benchmark.run(Pooled(), tmp_path, problems=PAPER).summary()
    with monkeypatch.context() as patch:
        patch.delattr("jaxcb.sweeps._job.Job.play")
        assert benchmark.run(Pooled(), tmp_path, problems=PAPER).summary().equals(first)
    with pytest.warns(RuntimeWarning, match="another policy.*earlier-1"):
        other = benchmark.run(Pooled(0.5), tmp_path, problems=PAPER).summary()
    assert other.mean_regret[0] < first.mean_regret[0]
    earlier = jaxcb.sweeps.load(tmp_path / "earlier-1" / "runs" / "tables").summary()
    assert list(earlier.mean_regret) == list(first.mean_regret)


def test_bad_requests_are_refused_with_the_cause(tmp_path):
    for policy, problems, cause in [
        ("ucb", ["paper"], "problem 'paper'"),
        ("ucb:delta=[0.1,0.2]", None, "one policy"),
        ("counterfactual-ts", PAPER, "no problem of the suite applies.*casino"),
    ]:
        with pytest.raises(jaxcb.InputError, match=cause):
            benchmark.run(policy, tmp_path, problems=problems)


def test_the_manuals_leaderboard_is_the_shipped_one(pytestconfig):
    from experiments.leaderboard import markdown

    assert markdown() in (pytestconfig.rootpath / "docs" / "benchmark.md").read_text("utf-8")
    assert set(SHIPPED.problem) == {each.name for each in EVERYTHING}


def assert_as_shipped(policy, table):
    shipped = SHIPPED[SHIPPED.policy == policy].set_index("problem").loc[table.problem]
    # Another processor may settle a near-tie otherwise, and a search then takes another path.
    slack = np.where(table.problem.str.startswith("attack"), 0.25 * shipped.mean_regret, 0)
    gaps = np.abs(table.mean_regret.to_numpy() - shipped.mean_regret)
    assert (gaps <= slack + 3 * shipped.standard_error).all(), gaps


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "problems"),
    [("ts", ["lu-email", "unknown-graph"]), ("audit-ucb", ["batched"]), ("linsem-ts", ["linear"])],
)
def test_a_sample_of_the_shipped_scores_is_played_again(policy, problems, tmp_path):
    assert_as_shipped(policy, benchmark.run(policy, tmp_path, problems=problems).summary())


@pytest.mark.slow
def test_the_command_plays_the_whole_suite_and_resumes(cli, tmp_path, monkeypatch):
    code, printed, errors = cli("benchmark", "c-ucb", "--out", tmp_path)
    assert code == 0, errors
    table = pd.read_csv(tmp_path / "benchmark.csv")
    assert list(table.dropna(subset="skipped").problem) == ["linear", "unknown-graph"]
    assert_as_shipped("c-ucb", table[table.skipped.isna()])
    assert "linear does not apply" in printed and "All tables: rank" in printed
    assert "paper-benign & " in (tmp_path / "benchmark.tex").read_text("utf-8")
    page = (tmp_path / "benchmark.html").read_bytes()
    monkeypatch.delattr("jaxcb.adversary.search")
    assert cli("benchmark", "c-ucb", "--out", tmp_path)[0] == 0
    assert (tmp_path / "benchmark.html").read_bytes() == page
