"""Time and peak memory of every command on synthetic data, beside the peers, in one run.

    pip install implicit rectools-lightfm
    python benchmarks/scale.py FOLDER [--user-counts 100000 1000000] [--steps fit study] [--giants fit]

Data and models are kept in FOLDER, and a step that is left out uses those of an earlier run. Each step is a
process of its own. Memory is read from /proc, so this needs Linux.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import polars as pl

HERE = Path(__file__).parent
STEPS = [
    "check",
    "fit",
    "lightfm",
    "update",
    "forget",
    "recommend",
    "als",
    "similar",
    "friends",
    "lookalike",
    "answers",
    "ratings",
    "study",
    "scorer",
]


@dataclass(frozen=True)
class Run:
    seconds: float
    peak: float  # In GB, with the pages of mapped files, such as libraries.
    own_peak: float  # Without them.
    figures: dict  # What the step printed last, if that was JSON.


def run(*words):
    start, peak, own = time.perf_counter(), 0, 0
    with subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.PIPE, text=True) as child:
        while child.poll() is None:
            status = dict(
                line.split(":") for line in Path(f"/proc/{child.pid}/status").read_text().splitlines()
            )
            now = (int(status.get(name, "0 kB").split()[0]) * 1024 / 1e9 for name in ("VmHWM", "RssAnon"))
            peak, own = map(max, (peak, own), now)
            time.sleep(0.05)
        seconds, last = time.perf_counter() - start, (child.stdout.read().splitlines() or [""])[-1]
    if child.returncode:
        sys.exit(f"{words} failed")
    return Run(seconds, peak, own, json.loads(last) if last.startswith("{") else {})


def with_giants(source, folder):
    """A group of everyone, a user whom everyone follows, and a bot that has just viewed every item."""
    tables = {path.stem: pl.read_parquet(path) for path in source.glob("*.parquet")}
    users, end = tables["users"].select("user_id"), tables["events"]["time"].max()
    more = {
        "groups": users.with_columns(group_id=pl.lit("everyone"), time=tables["groups"]["time"].min()),
        "follows": users[1:].with_columns(
            followee_id=pl.lit(users.item(0, 0)), time=tables["follows"]["time"].min()
        ),
        "events": tables["items"].select("item_id", user_id=pl.lit("bot"), time=end, weight=1.0, rating=3.0),
    }
    folder.mkdir()
    for name, table in tables.items():
        rows = [more[name].select(table.columns)] if name in more else []
        pl.concat([table, *rows], how="vertical_relaxed").write_parquet(folder / f"{name}.parquet")


def next_batch(data, folder):
    """The last 5% of the events once more, later on."""
    events = pl.scan_parquet(data / "events.parquet").sort("time").collect()
    late = events.tail(events.height // 20)
    folder.mkdir()
    when = pl.col("time")
    late.with_columns(when + (when.max() - when.min())).write_parquet(folder / "events.parquet")


def measure(data, steps, options):
    model, users, out = (data.with_suffix(ending) for ending in (".lm", ".users.parquet", ".out.parquet"))
    all_users = pl.read_parquet(data / "users.parquet", columns=["user_id"])
    asked = all_users.sample(
        min(options.most_users or all_users.height, all_users.height), seed=0, shuffle=True
    )
    asked.write_parquet(users)
    seeds, batch, changed = (data.with_suffix(ending) for ending in (".seeds.parquet", ".next", ".next.lm"))
    asked.head(all_users.height // 10).write_parquet(seeds)
    if not batch.exists():
        next_batch(data, batch)
    chosen = ["--all"] if asked.height == all_users.height else ["--users", users]
    ours, threads = ["-m", "likeminded"], ["--threads", options.threads]
    commands = {
        "check": [*ours, "check", data],
        "fit": [*ours, "fit", data, "-o", model, *threads],
        "lightfm": [HERE / "peers.py", "lightfm", data, *threads, "--epochs-timed", options.epochs_timed],
        "recommend": [*ours, "recommend", model, *chosen, "-o", out, *threads],
        "als": [HERE / "peers.py", "als", data, *threads],
        "similar": [*ours, "similar", model, *chosen, "-k", 15, "-o", out, *threads],
        "friends": [*ours, "suggest-friends", model, *chosen, "-o", out, *threads],
        "lookalike": [
            *ours,
            "lookalike",
            model,
            "--seeds",
            seeds,
            "-k",
            all_users.height // 5,
            "-o",
            out,
            *threads,
        ],
        "update": [*ours, "update", model, batch, "-o", changed, *threads],
        "forget": [*ours, "forget", model, "--user", all_users.item(0, 0), "-o", changed, *threads],
        "answers": [HERE / "answers.py", model, all_users.item(0, 0)],
        "ratings": [*ours, "ratings", "fit", data, "-o", data.with_suffix(".ratings.lm"), *threads],
        "study": [*ours, "study", data, "-o", data.with_suffix(".html"), *threads],
        "scorer": [HERE / "scorer.py", data],
    }
    runs = {}
    for step in steps:
        changed.unlink(missing_ok=True)  # A write over it would first apply its erasures.
        done = runs[step] = run(*commands[step])
        figures = dict(done.figures)
        if step in ("recommend", "similar", "friends"):
            figures["users a second"] = asked.height / done.seconds
        if step == "lightfm" and "fit" in runs:
            figures["our time over theirs"] = runs["fit"].seconds / figures["seconds for 20 epochs"]
        if step == "update" and "fit" in runs:
            figures["share of a fit's time"] = done.seconds / runs["fit"].seconds
        if step == "als" and "recommend" in runs:
            figures["our time over theirs"] = (
                runs["recommend"].seconds * figures["users a second"] / asked.height
            )
        text = "; ".join(f"{name} {value:,.4g}" for name, value in figures.items())
        print(
            f"{data.name:15} {step:10} {done.seconds:7.1f} s {done.peak:5.2f} GB ({done.own_peak:.2f} own)  "
            f"{text}",
            flush=True,
        )
    return runs


def compare(title, runs, base):
    for step in runs:
        slower, larger = runs[step].seconds / base[step].seconds, runs[step].peak / base[step].peak
        print(f"{title:30} {step:10} {slower:5.2f}x the time, {larger:5.2f}x the memory", flush=True)


def main(options):
    earlier = None
    for count in options.user_counts:
        data = options.folder / str(count)
        if not data.exists():
            run("-m", "likeminded", "synth", data, "--user-count", count, "--format", "parquet")
        runs = measure(data, options.steps, options)
        if earlier:
            compare(f"{count:,} over {earlier[0]:,}", runs, earlier[1])
        if options.giants:
            if not (giants := options.folder / f"{count}-giants").exists():
                with_giants(data, giants)
            compare(f"{count:,} with giants", measure(giants, options.giants, options), runs)
        earlier = count, runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--user-counts", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument(
        "--giants", nargs="+", choices=STEPS, help="steps to repeat with a giant group, a hub and a bot"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--most-users", type=int, help="answer a sample of this size, not everyone")
    parser.add_argument("--epochs-timed", type=int, default=20, help="time fewer of LightFM's, and scale up")
    main(parser.parse_args())
