"""`jaxcb live`."""

import csv
import shlex
from pathlib import Path

import pytest

from jaxcb import LivePolicy
from jaxcb._live import campaign, storage
from tests.live.test_live_policy import quick_compilation  # noqa: F401

LOG = "edit,level,count\n=A,1,9\n=A,7,3\n007,1,8\n007,9,2\nNone,2,8\nNone,8,9\n"
START = (
    "start log.csv --action edit --context level --reward 'count=<= 4' --cuts level=5 "
    "--cuts count=4 --horizon 300"
)


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG)

    def run(line, code=0):
        status, output, errors = cli("live", *shlex.split(line))
        assert status == code, errors
        return output + errors

    assert "learned from 6" in run(f"{START} --control None --control-share 0.25")
    return run


def rows_of(name):
    return list(csv.reader(Path(name).read_text().splitlines()))


def send(run, rows, code=0, header="ticket,edit,level,count"):
    Path("sent.csv").write_text("\n".join([header, *map(",".join, rows)]))
    return run("observe sent.csv", code)


def test_the_daily_round(run):
    assert "No clear winner. 3 actions" in run("report")
    for number in (1, 2):
        run("next 60")
        header, *rows = rows_of(f"campaign-batch-{number}.csv")
        assert header == ["ticket", "edit", "level", "count"]
        edits = [row[1] for row in rows]
        assert set(edits) <= {"'=A", "007", "None"} and edits.count("None") >= 15
        done = [[ticket, edit, "3", "1" if edit == "007" else "8"] for ticket, edit, *_ in rows]
        half = [[*done[10][:3], ""], [*done[11][:2], "NA", "2"]]
        said = send(run, done[:10] + half + rows[12:])
        assert "10 new outcomes; 0 rows were known already, and 50 lack" in said
        assert "50 new outcomes; 11 rows were known" in send(run, done[::-1] + done[-1:])
    said = run("report --out results")
    assert "Clear winner: 007." in said and "recommends 007" in said
    assert rows_of("results/results.csv")[0][-1] == "difference_high"
    header, *history = rows_of("results/history.csv")
    assert [row[2] for row in history[60:]] == edits
    assert all((row[header.index("reward")] == "1.0") == (row[2] == "007") for row in history)
    run("retire 007")
    assert "007 (retired)" in (said := run("report")) and "recommends 007" not in said


def test_a_refused_command_changes_nothing(run):
    run("next 8")
    (_, first, *_), (_, second, *_) = rows_of("campaign-batch-1.csv")[1:3]
    send(run, [["0", "3", "1"]], header="ticket,level,count")
    assert "Cancelled 3" in run("cancel 5-6 7")
    kept, good = Path("campaign.json").read_bytes(), ["1", second, "3", "1"]
    for row, message in [
        (["0", first, "3", "2"], "row 3: ticket 0 already has the count 1.0, and here 2.0"),
        (["1", second, "4", "1"], "row 3: ticket 1 already has the level"),
        (["0", "007", "", ""], "row 3: ticket 0 was issued for 'None', not for '007'"),
        (["8", "", "3", "1"], "row 3: ticket 8 has not been issued"),
        (["2.5", "", "3", "1"], "row 3: ticket 2.5 has not been issued"),
        (["5", "", "3", "1"], "row 3: ticket 5 was cancelled"),
        (["", "", "3", "1"], "row 3: it has an outcome and no ticket"),
        (["2", "", "3", "low"], "'low' in row 3"),
    ]:
        assert message in send(run, [good, row], 2)
    for line, message in [
        ("cancel 1 2 0", "already observed"),
        ("cancel 4-9", "not among"),
        ("retire 007 None", "is the control"),
        ("next 293", "only 292"),
        ("next 1 --out campaign.json", "would overwrite"),
        ("batch 2", "no batch 2"),
        (START, "cannot save over"),
        (f"{START} --campaign log.csv", "cannot save over"),
        ("next 1 --campaign other.json", "no such file"),
    ]:
        assert message in run(line, 2)
    assert (Path("campaign.json").read_bytes(), Path("log.csv").read_text()) == (kept, LOG)


@pytest.mark.parametrize("writes", range(3))
def test_a_kill_between_any_two_writes_gives_no_ticket_two_meanings(run, monkeypatch, writes):
    done = []

    def until_killed(write):
        def checked(*arguments):
            if len(done) >= writes:
                raise SystemExit(137)
            done.append(write(*arguments))

        return checked

    with monkeypatch.context() as patch:
        patch.setattr(storage, "write_json", until_killed(storage.write_json))
        patch.setattr(campaign, "write_csv", until_killed(campaign.write_csv))
        run("next 6", 137)
    seen = rows_of("campaign-batch-1.csv") if writes == 2 else None
    assert Path("campaign-batch-1.csv").exists() == (writes == 2)
    send(run, [["", "", "", ""], ["", "x", "", ""]])
    assert ("did not finish" in run("next 6")) == (writes > 0)
    rows = rows_of("campaign-batch-1.csv")
    assert seen in (None, rows)
    tickets = LivePolicy.load("campaign.json").open_tickets
    assert [(int(row[0]), row[1].lstrip("'")) for row in rows[1:]] == list(tickets)
    assert "batch 2" in run("next 6")


def test_a_batch_is_written_again_and_the_earlier_file_is_kept(run):
    run("next 6 --out plate.csv")
    rows = rows_of("plate.csv")
    Path("plate.csv").write_text("half filled in")
    run("cancel 0")
    assert "Moved the earlier" in run("batch 1 --out plate.csv")
    assert rows_of("plate.csv") == [rows[0], *rows[2:]]
    assert Path("earlier-1/plate.csv").read_text() == "half filled in"


def test_a_campaign_from_an_environment(run):
    run("start paper-benign:actions=3 --horizon 50 -c runs/b.json")
    assert "no outcome to recommend" in run("report -c runs/b.json")
    run("next 2 -c runs/b.json")
    assert rows_of("runs/b-batch-1.csv")[0] == ["ticket", "action", "context", "reward"]
    context = LivePolicy.load("runs/b.json").contexts[1]
    Path("sent.csv").write_text(f"Reward;Ticket;Context\n0,25;1;{context}\n")
    run("observe sent.csv -c runs/b.json")
    assert list(LivePolicy.load("runs/b.json").history().reward.fillna(-1)) == [-1, 0.25]
