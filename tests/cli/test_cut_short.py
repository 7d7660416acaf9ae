"""Real processes that are killed, interrupted, or left with no room or no reader."""

import signal
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import likeminded as lm
from likeminded.cli.main import run

LIMIT = """
import resource, signal, sys
import likeminded as lm
from likeminded.cli.main import run
signal.signal(signal.SIGXFSZ, signal.{})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))
"""
PAUSED = """
import os, signal
from likeminded.cli.main import run
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
class Pause:  # Python swallows what is raised here, as it does in parts of numba's compiler.
    def __del__(self):
        print("paused", flush=True)
        os.read(0, 1)
os.fsync = lambda _: Pause()
run()
"""
REPORT = """
from pathlib import Path
from likeminded.reports import write_report
from likeminded.reports.page import Page
write_report(Page("", "", [], []), {}, Path("out.html"))
"""


def command(words):
    return f"sys.argv[1:] = {words.split()}; run()"


WRITERS = {
    "out.csv": command("similar ../m.lm --all -o out.csv"),
    "out.parquet": command("similar ../m.lm --all -o out.parquet"),
    "out.lm": "lm.load('../m.lm').save('out.lm')",
    "out.html": REPORT,
    "out": command("synth out --user-count 50"),
}


@pytest.fixture(autouse=True)
def earlier(likeminded, model_path, monkeypatch):
    """An earlier file of each kind in the working folder. Kernels are cached, which a limit would stop."""
    Path("m.lm").symlink_to(model_path)
    assert likeminded("similar", "m.lm", "--all").code == 0
    Path("here").mkdir()
    monkeypatch.chdir("here")
    for name in "out.csv", "out.parquet", "out.lm", "out.html", "out.json":
        Path(name).write_text("earlier")
    return contents()


def contents(pattern="*"):
    return {path.name: path.is_file() and path.read_bytes() for path in Path().glob(pattern)}


def limited(code, *, fatal=False, **options):
    """No file may pass 1 kB. A write beyond that fails, or else kills the process on the spot."""
    script = LIMIT.format("SIG_DFL" if fatal else "SIG_IGN") + code
    return subprocess.run([sys.executable, "-Bu", "-c", script], stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("name", WRITERS)
def test_running_out_of_room_changes_nothing(earlier, name):
    done = limited(WRITERS[name])
    assert done.returncode == 1
    assert f"cannot write {name}: " in done.stderr.splitlines()[-1]
    assert contents() == earlier


@pytest.mark.parametrize("name", ["out.csv", "out.lm", "out"])
def test_a_kill_leaves_only_a_private_draft_which_the_next_write_removes(earlier, name):
    assert limited(WRITERS[name], fatal=True).returncode == -signal.SIGXFSZ
    (draft,) = Path().glob(".*/")
    assert stat.S_IMODE(draft.stat().st_mode) == 0o700
    assert contents("[!.]*") == earlier
    with suppress(SystemExit):
        exec(WRITERS[name], {"lm": lm, "sys": sys, "run": run})
    assert set(contents()) == {*earlier, name}
    assert contents()[name] != b"earlier"


def test_results_that_do_not_fit_on_stdout_are_an_error():
    with Path("stdout").open("wb") as file:
        done = limited(command("similar ../m.lm --user u1 -k 100"), stdout=file)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("Error: ")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_ends_quietly_and_leaves_no_draft(earlier, number):
    words = ["similar", "../m.lm", "--all", "-o", "out.csv"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PAUSED, *words], **pipes) as process:
        assert process.stdout.readline() == b"paused\n"
        assert any(Path().glob(".*/out.csv"))
        process.send_signal(number)
        assert (process.communicate()[1].strip(), process.returncode) == (b"", 128 + number)
    assert contents() == earlier


def test_a_closed_pipe_ends_quietly():
    words = [sys.executable, "-m", "likeminded", "similar", "../m.lm", "--all", "-k", "100"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"user_id,")
        process.stdout.close()
        assert process.stderr.read() == b""
