"""`update` and `forget`, as commands."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import likeminded as lm
from likeminded.data.backlog import Spent
from likeminded.data.journal import Event, Journal


@pytest.fixture(autouse=True)
def files(likeminded, model_path):
    shutil.copy(model_path, "m.lm")
    Path("monday").mkdir()
    Path("monday/events.csv").write_text("User ID;Item ID;Date\nzoe;v1;1 Mar 2025\nu1;v2;1 Mar 2025\n")
    Path("gone.csv").write_text("user_id\nu1\na typo\n")


def test_forget_and_then_update_in_place(likeminded):
    forgot = likeminded("forget", "m.lm", "--users", "gone.csv", "-o", "m.lm")
    assert (forgot.code, forgot.out) == (0, "")
    assert "Not in the model: 1 of 2, such as 'a typo'" in forgot.err
    assert "Skipped 1 row of 1 erased user." in likeminded("update", "m.lm", "monday", "-o", "m.lm").err
    assert lm.load("m.lm").unknown(["zoe", "u1"]).to_list() == ["u1"]
    assert Path("m.lm").stat().st_mode & 0o077 == 0


def test_the_command_and_python_write_the_same_file(likeminded):
    likeminded("update", "m.lm", "monday", "-o", "one.lm", "--as-of", "2025-03-02")
    lm.load("m.lm").update("monday", as_of="2025-03-02").save("other.lm")
    assert Path("one.lm").read_bytes() == Path("other.lm").read_bytes() != Path("m.lm").read_bytes()


def test_a_ratings_model_forgets_and_is_updated(likeminded, paper_ratings):
    paper_ratings.save("r.lm")
    assert "r.lm still holds them" in likeminded("forget", "r.lm", "--user", "u1", "-o", "less.lm").err
    assert likeminded("update", "less.lm", "monday", "-o", "less.lm").code == 0
    assert lm.load("less.lm").unknown(["u1", "zoe"]).to_list() == ["u1"]


@pytest.mark.parametrize("fit", ["fit", "ratings fit"])
def test_a_fit_to_the_same_path_neither_learns_from_the_forgotten_nor_restores_them(likeminded, fit):
    def run(output):
        return likeminded(*fit.split(), "export", "-o", output, "--method", "paper")

    likeminded("synth", "export", "--user-count", 60)
    likeminded("forget", "m.lm", "--user", "u1", "-o", "m.lm")
    assert "of 1 erased user" in run("m.lm").err
    Path("export/erased.csv").write_text("user_id\nu1\n")
    run("by-table.lm")
    one, other = lm.load("m.lm"), lm.load("by-table.lm")
    assert one.unknown(["u1", "u2"]).to_list() == ["u1"]
    assert one.recommend(one.users).equals(other.recommend(other.users))


def test_nobody_to_forget_is_no_error(likeminded):
    Path("gone.csv").write_text("user_id\n")
    assert "Forgot 0 users" in likeminded("forget", "m.lm", "--users", "gone.csv", "-o", "m.lm").err


@pytest.mark.parametrize(
    "words", ["update m.lm monday -o monday/events.csv", "forget m.lm --users gone.csv -o gone.csv"]
)
def test_an_input_is_never_overwritten(likeminded, words):
    target = Path(words.split()[-1])
    before, outcome = target.read_text(), likeminded(*words.split())
    assert (outcome.code, "also an input" in outcome.err, target.read_text()) == (2, True, before)


def test_changes_at_the_same_time_wait_for_each_other():
    commands = ["update m.lm monday", "forget m.lm --user u5", "forget m.lm --user u6"]
    runs = [
        subprocess.Popen([sys.executable, "-m", "likeminded", *c.split(), "-o", "m.lm"]) for c in commands
    ]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert lm.load("m.lm").unknown(["zoe", "u5", "u6"]).to_list() == ["u5", "u6"]


def test_an_update_does_not_undo_a_forget_that_ran_meanwhile(likeminded, monkeypatch):
    update = lm.LikeMinded.update

    def overtaken(model, *given, **named):
        lm.load("m.lm").forget("u1").save("m.lm")
        return update(model, *given, **named)

    monkeypatch.setattr(lm.LikeMinded, "update", overtaken)
    outcome = likeminded("update", "m.lm", "monday", "-o", "m.lm")
    assert (outcome.code, "changed by something else" in outcome.err) == (1, True)
    assert lm.load("m.lm").unknown("u1").to_list() == ["u1"]


def test_upgrade_trains_a_file_of_format_1_again_once(likeminded):
    shutil.copy(Path(__file__).parents[1] / "formats" / "1" / "LikeMinded-paper.lm", "old.lm")
    assert "Trained old.lm again" in likeminded("upgrade", "old.lm", "-o", "old.lm").err
    upgraded = Path("old.lm").read_bytes()
    assert "up to date" in likeminded("upgrade", "old.lm", "-o", "old.lm").err
    assert Path("old.lm").read_bytes() == upgraded


def test_a_message_names_an_option_as_its_caller_writes_it(likeminded):
    assert (
        "give a later --as-of or"
        in likeminded("update", "m.lm", "monday", "-o", "m.lm", "--as-of", "2025-01-01").err
    )
    with pytest.raises(lm.UsageError, match="give a later as_of= or"):
        lm.load("m.lm").update("monday", as_of="2025-01-01")


def test_a_change_that_changes_nothing_leaves_the_file_alone(likeminded, monkeypatch):
    update, forget = ("update", "m.lm", "monday"), ("forget", "m.lm", "--users", "gone.csv")
    for words in update, forget:
        assert "Wrote m.lm" in likeminded(*words, "-o", "m.lm").err
        written = Path("m.lm").stat()
        assert "Nothing changed, so m.lm is left as it is." in likeminded(*words, "-o", "m.lm").err
        assert Path("m.lm").stat().st_mtime_ns == written.st_mtime_ns
        assert "Wrote copy.lm" in likeminded(*words, "-o", "copy.lm").err
        assert Path("copy.lm").read_bytes() == Path("m.lm").read_bytes()
    monkeypatch.setattr("likeminded.loading.read_state", None)  # Nor is the model opened.
    assert "Already forgotten: 2." in likeminded(*forget, "-o", "m.lm").err


def test_a_stale_file_is_written_though_nobody_is_forgotten(likeminded, monkeypatch):
    likeminded("forget", "m.lm", "--user", "u1", "-o", "m.lm")
    monkeypatch.setattr(lm.LikeMinded.STATE, "VERSION", lm.LikeMinded.STATE.VERSION + 1)
    assert "Wrote m.lm" in likeminded("forget", "m.lm", "--user", "u1", "-o", "m.lm").err


def test_info_gives_the_id_that_each_command_said_it_wrote(likeminded):
    likeminded("synth", "export", "--user-count", 40)
    ids = []
    for words in (
        ("fit", "export", "--method", "paper"),
        ("update", "m.lm", "monday"),
        ("forget", "m.lm", "--item", "v1"),
    ):
        said = likeminded(*words, "-o", "m.lm").err
        ids.append(json.loads(likeminded("info", "m.lm", "--json").out)["id"])
        assert f"Wrote m.lm, with id {ids[-1]}." in said
    assert len(set(ids)) == 3
    assert likeminded("info", "m.lm").out.startswith(f"Id: {lm.load('m.lm').id}\nKind: LikeMinded")


def test_a_takedown_holds_until_it_is_undone(likeminded):
    Path("down.csv").write_text("Product ID\nv1\n")
    take_down = "forget", "m.lm", "--items", "down.csv", "-o", "m.lm"
    assert "Forgot 1 item" in likeminded(*take_down).err
    assert "Already forgotten: 1.\nNothing changed" in likeminded(*take_down).err
    assert "Skipped 1 row of 1 item taken down." in likeminded("update", "m.lm", "monday", "-o", "m.lm").err
    assert "Lifted the takedown of 1 item" in likeminded(*take_down, "--undo").err
    assert "New: 1 user, 1 item, 1 event" in likeminded("update", "m.lm", "monday", "-o", "m.lm").err


def test_a_journal_is_folded_once_and_is_cleared_of_removed_events_even_after_a_crash(
    likeminded, monkeypatch
):
    with Journal.open("j.db", create=True) as journal:
        journal.append([Event("yan", "v1"), Event("yan", "v2")])
    fold = "update", "m.lm", "--journal", "j.db", "-o", "m.lm"
    assert "Folded 2 events of the journal. New: 1 user" in likeminded(*fold).err
    assert "Nothing changed" in likeminded(*fold).err
    Path("tuesday/removed").mkdir(parents=True)
    Path("tuesday/removed/events.csv").write_text("user_id,item_id\nyan,v1\n")
    with monkeypatch.context() as patch:
        patch.setattr(Spent, "discard", lambda _: [])
        assert "Removed 1 row" in likeminded(*fold, "tuesday").err
    assert "Cleared the journal of 1 event that" in likeminded(*fold, "tuesday").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("update m.lm -o m.lm", "DATA, --journal FILE, or both"),
        ("update m.lm --journal gone.csv -o gone.csv", "is also an input"),
        ("forget m.lm --item v1 --items gone.csv -o m.lm", "--item ID or --items FILE"),
        ("forget m.lm --user u1 --undo -o m.lm", "--undo is for items alone"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused(likeminded, words, message):
    outcome = likeminded(*words.split())
    assert outcome.code == 2
    assert message in outcome.err
