"""Ordinary process handling: a file that is copied over, a fork, OpenMP, and a container's CPU quota."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import likeminded as lm
from likeminded.core.threads import core_count

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def output_of(script, *arguments, **variables):
    """In a process of its own, since a failure is a crash or a hang."""
    variables = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"} | variables
    command = [
        sys.executable,
        "-c",
        f"import os, sys\nimport likeminded as lm\n{script}",
        *map(str, arguments),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=variables, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_an_open_model_outlives_whatever_is_done_to_its_file(paper_model, paper_ratings, tmp_path):
    paths = tmp_path / "m.lm", tmp_path / "r.lm"
    paper_model.save(paths[0])
    paper_ratings.save(paths[1])
    script = """
for path in sys.argv[1:]:
    model, expected = lm.load(path), lm.load(path).recommend(["u1", "u2"])
    for content in bytes(os.path.getsize(path)), b"":
        open(path, "wb").write(content)
        print(model.recommend(["u1", "u2"]).equals(expected))
"""
    assert output_of(script, *paths).split() == ["True"] * 4


@linux_only
def test_a_model_is_neither_open_nor_mapped_when_it_is_replaced(paper_model, tmp_path, monkeypatch):
    """Windows refuses to rename over such a file."""
    path, held, replace = tmp_path / "m.lm", [], Path.replace

    def watched(draft, target):
        held.append(str(path) in Path("/proc/self/maps").read_text())
        held.append(path in [link.resolve() for link in Path("/proc/self/fd").iterdir()])
        return replace(draft, target)

    paper_model.save(path)
    monkeypatch.setattr(Path, "replace", watched)
    lm.load(path).forget("u1").save(path)
    assert held == [False, False]


FORKING = """
import json, multiprocessing, polars as pl
path, model = sys.argv[1], lm.load(sys.argv[1])
users = [f"u{n}" for n in range(1, 400)]
calls = {"recommend": lambda: model.recommend(users)}

def outcomes(send):
    def outcome(call):
        try:
            return call().height
        except lm.UsageError as error:
            return str(error)
    send.send({name: outcome(call) for name, call in calls.items()})

def in_a_fork():
    receive, send = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=outcomes, args=[send], daemon=True).start()
    assert receive.poll(200), "the child hangs"
    return receive.recv()

before = in_a_fork()
model.recommend("u1")
data, frame = lm.synthesize(30), pl.DataFrame({"user_id": users, "other_id": users, "item_id": users})
calls |= {
    "score": lambda: model.score(frame),
    "unknown": lambda: model.unknown(frame["user_id"]),
    "users": lambda: model.users,
    "update": lambda: model.update(users=frame),
    "load": lambda: lm.load(path),
    "person": lambda: lm.Person(events=frame.select("item_id")),
    "dataset": lambda: lm.Dataset(frame),
    "fit": lambda: lm.LikeMinded().fit(data),
    "ratings fit": lambda: lm.SharedInterests().fit(data),
    "synthesize": lambda: lm.synthesize(30),
    **{name: lambda name=name: getattr(lm, name)(data) for name in ("check", "evaluate", "study")},
}
print(json.dumps([before, in_a_fork()]))
"""


@linux_only
def test_a_forked_child_answers_or_fails_and_names_the_cure(paper_model, tmp_path):
    paper_model.save(tmp_path / "m.lm")
    before, after = json.loads(output_of(FORKING, tmp_path / "m.lm", PYTHONWARNINGS="ignore"))
    assert before == {"recommend": 3990}
    assert [name for name, outcome in after.items() if 'get_context("spawn")' not in str(outcome)] == []


@linux_only
@pytest.mark.parametrize(("given", "spins"), [({}, False), ({"OMP_WAIT_POLICY": "active"}, True)])
def test_openmp_threads_sleep_unless_the_caller_chose_otherwise(given, spins):
    script = "lm.LikeMinded(method='paper').fit(lm.synthesize(99))\n"
    script += "print('Left:', os.environ.get('OMP_WAIT_POLICY'))"
    shown = output_of(script, OMP_DISPLAY_ENV="verbose", **given)
    counts = [line.split("'")[1] for line in shown.splitlines() if "GOMP_SPINCOUNT" in line]
    assert {count != "0" for count in counts} == {spins}
    assert f"Left: {given.get('OMP_WAIT_POLICY')}" in shown


def test_trees_grow_on_one_thread_if_openmp_was_loaded_to_spin():
    script = """
import lightgbm, numpy as np
from likeminded.core.trees import Examples, boost
examples = Examples(np.arange(99, dtype=np.float32)[:, None], np.arange(99.0), np.ones(99))
print(boost(examples, np.zeros(1, np.int32), {"num_threads": 2}).params["num_threads"])
"""
    assert output_of(script).split() == ["1"]


@linux_only
def test_a_cpu_quota_bounds_the_default_threads(monkeypatch):
    quota, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        "builtins.open",
        lambda path, *more, **named: (
            io.StringIO("300000 100000") if path == quota else opened(path, *more, **named)
        ),
    )
    assert core_count() == 3
