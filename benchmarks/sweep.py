"""Time and peak memory of every feature, through every way in, beside implicit's ALS. For Linux.

    python benchmarks/sweep.py FOLDER [--inputs 100000 1000000 10000+giants PATH/TO/lastfm]
        [--features fit 'recommend*'] [--ways python command] [--beside PATH/TO/src]

An input is a number of synthetic users or a data folder, perhaps with one of the `SHAPES` after a plus sign.
Data and models are kept in FOLDER, so a run that leaves out `fit` uses the model of an earlier one.

Each row is a process of its own, and gives the best of a few runs. A command's time includes starting,
reading and writing. In the other ways the data is read, the model open and the server or session up. Memory
is the sum of the peaks of the row's processes. The columns of ratios are our time, or memory, over that of:

    ALS     64 factors and its default iterations, in Python, for the same users and k
    tenth   a tenth as many synthetic users. A question for a sample of the users is scaled up to everyone
    plain   the same input without its shape, for each user or pair asked about. For `read-*`, Parquet
    beside  the other checkout

`read-postgres`, `read-s3` and `read-gs` run only with the variables that `.ci/servers` gives.

To time something more, add a line to `CASES`, a list to `lists_of`, or a shape to `SHAPES`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import sweep_sources
import sweep_ways
from measures import timed
from sweep_inputs import SHAPES, Input
from sweep_ways import WAYS, Job, Literal, Question, share_found

import likeminded as lm

RULES = {
    "where": {"where": Literal("shelf < 50")},
    "where-1%": {"where": Literal("shelf = 7")},
    "max-per": {"max_per": Literal("maker_id=2")},
    "max-per-kind": {"max_per": Literal("kind=2")},
    "explore": {"explore": 0.1},
    "page-3": {"offset": 20},
    "page-11": {"offset": 100},
    "reasons": {"reasons": True},
    "events": {"events": "a click each"},
}
"""Those with `where` or `max_per` run only on an input of the shape item-columns."""


def reading(source):
    return Job(f"check {{sources}}/{source}", lambda on: partial(lm.Dataset.read, on.sources / source))


CASES = {
    **{f"read-{source}": reading(source) for source in sweep_sources.SOURCES},
    "check": Job("check {data}", lambda on: partial(lm.check, on.data)),
    "fit": Job("fit {data} -o {model}", lambda on: partial(on.new(lm.LikeMinded).fit, on.dataset), als=True),
    "update": Job("update {model} {batch} -o {out}.lm", lambda on: partial(on.load().update, on.new_rows)),
    "update-nothing": Job("update {model} {old} -o {out}.lm", lambda on: partial(on.load().update, on.old)),
    "forget": Job("forget {model} --user {user} -o {out}.lm", lambda on: partial(on.load().forget, on.user)),
    "forget-item": Job(
        "forget {model} --item {item} -o {out}.lm", lambda on: partial(on.load().forget, items=on.item)
    ),
    "update-removed": Job(
        "update {model} {removals} -o {out}.lm", lambda on: partial(on.load().update, on.removals)
    ),
    "forget-nobody": Job(
        "forget {model} --user typo -o {out}.lm", lambda on: partial(on.load().forget, "typo")
    ),
    "recommend": Question("recommend", users="everyone", als=True),
    "recommend-one": Question("recommend", users="200 users", singly=True, als=True),
    "recommend-k1000": Question("recommend", users="200 users", k=1000),
    "recommend-only-1%": Question("recommend", users="2000 users", only="1% of items"),
    "recommend-only-50": Question("recommend", users="2000 users", only="50 items"),
    "recommend-only-own": Question("recommend", users="2000 users", only="100 items each"),
    "recommend-exclude": Question("recommend", users="2000 users", exclude="top items"),
    "recommend-exclude-own": Question("recommend", users="2000 users", exclude="100 items each"),
    "recommend-people": Question("recommend", users="1000 people"),
    "recommend-one-person": Question("recommend", users="200 people", singly=True),
    **{
        f"rule-{name}{'-one' * singly}": Question(
            "recommend",
            users="200 users" if singly else "2000 users",
            singly=singly,
            beside_plain=True,
            **rule,
        )
        for name, rule in RULES.items()
        for singly in (False, True)
    },
    "similar-items": Question("similar-items", items="every item"),
    "similar-items-one": Question("similar-items", items="200 items", singly=True),
    "users-for": Question("users-for", items="50 items", k=100),
    "users-for-one": Question("users-for", items="50 items", k=100, singly=True),
    "vectors-users": Question("vectors", users="everyone"),
    "vectors-items": Question("vectors", items="every item"),
    "similar-exclude-own": Question(
        "similar", users="2000 users", exclude="20 users each", beside_plain=True
    ),
    "similar": Question("similar", users="everyone", k=15),
    "similar-one": Question("similar", users="200 users", singly=True),
    "similar-k1000": Question("similar", users="200 users", k=1000),
    "similar-exact": Question("similar", users="200 users", k=15, exact=True, notes=share_found),
    "similar-people": Question("similar", users="1000 people"),
    "score": Question("score", pairs="pairs of users"),
    "explain-item": Question("explain", pairs="200 users and items", singly=True),
    "explain-pair": Question("explain", pairs="200 pairs of users", singly=True),
    "interests": Question("interests", users="2000 users"),
    "suggest-friends": Question("suggest-friends", users="everyone"),
    "suggest-friends-one": Question("suggest-friends", users="200 users", singly=True),
    "lookalike": Question("lookalike", seeds="a tenth of users", k=200_000),
    "profile": Job("profile {data} --all -o {out}.parquet", lambda on: partial(lm.profiles, on.dataset)),
    "reduce": Job("reduce {data} -o {out}", spark=sweep_ways.reduce),
    "evaluate": Job("evaluate {data} -o {out}.html --quick", lambda on: on.report(lm.evaluate, quick=True)),
    "study": Job("study {data} -o {out}.html", lambda on: on.report(lm.study)),
    "ratings-fit": Job(
        "ratings fit {data} -o {model}", lambda on: partial(on.new(lm.SharedInterests).fit, on.dataset)
    ),
    "ratings-predict": Question("ratings predict", pairs="users and items"),
    "ratings-recommend": Question("ratings recommend", users="2000 users"),
    "ratings-recommend-one": Question("ratings recommend", users="200 users", singly=True),
    "ratings-interests": Question("ratings interests", users="2000 users"),
    "ratings-influencers": Question("ratings influencers"),
    "ratings-controversial": Question("ratings controversial"),
    "ratings-evaluate": Job(
        "ratings evaluate {data} -o {out}.html", lambda on: on.report(lm.evaluate_ratings)
    ),
}
DEMO = "demo"
"""One more feature, with no input: the first `demo`, with no kernel compiled yet."""

INPUTS = ["100000", "1000000", "10000", *(f"10000+{shape}" for shape in SHAPES)]
ROW = "{:24} {:22} {:8} {:>9} {:>9} {:>6} {:>6} {:>12} {:>12} {:>12}  {}"
HEADINGS = "input", "feature", "way", "seconds", "µs each", "GB", "ALS", "tenth", "plain", "beside", ""


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    count: int | None = None  # Of the users or pairs asked about.
    notes: dict = field(default_factory=dict)


class Failed(Exception):
    """A process ended with an error. The message is the last line that it wrote."""


def run(words, source=None, **variables):
    """Run Python with the package in `source`. If it prints a `Run`'s fields, they count in place of ours."""
    variables = os.environ | variables | ({"PYTHONPATH": str(source.resolve())} if source else {})
    command, peaks, pipe = [sys.executable, *map(str, words)], {}, subprocess.PIPE
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=variables) as child,
    ):
        ending = pool.submit(timed, child.communicate)
        while wait([ending], 0.05).not_done:
            note_peaks(child.pid, peaks)
    seconds, (output, errors) = ending.result()
    if child.returncode:
        raise Failed((errors.strip().splitlines() or [f"exit code {child.returncode}"])[-1])
    last = (output.splitlines() or [""])[-1]
    figures = json.loads(last) if last.startswith("{") else {}
    return Run(**{"seconds": seconds, "gigabytes": sum(peaks.values())} | figures)


def note_peaks(process, peaks):
    """Put in `peaks` the most gigabytes that a process, and each one below it, has held."""
    with suppress(OSError, IndexError):  # It may end at any time.
        peaks[process] = (
            int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) / 976_562
        )
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            for child in children.read_text().split():
                note_peaks(int(child), peaks)


def input_for(options, name, feature, beside):
    kind = "ratings" if feature.startswith("ratings") else "model"
    return Input(options.folder, name, f"{kind}{'-beside' * beside}.lm", options.threads, options.most_users)


def measure(options, name, feature, way, beside=False):
    """One row's run, with this checkout or the one beside it."""
    case, on, source = CASES[feature], input_for(options, name, feature, beside), beside and options.beside
    if case.needs_model and way != "als" and not on.model.exists():
        run(CASES["ratings-fit" if feature.startswith("ratings") else "fit"].words(on), source)
    if way != "command":
        return run([__file__, *sys.argv[1:], "--row", name, feature, way, int(beside)], source)
    runs = sweep_ways.repeated(lambda: run(case.words(on), source), options, lambda one: one.seconds)
    best = min(runs, key=lambda one: one.seconds)
    return Run(best.seconds, best.gigabytes, case.count(on, by_command=True), case.file_size(on))


def first_demo(options, beside=False):
    with tempfile.TemporaryDirectory() as folder:
        words = ["-m", "likeminded", "demo", Path(folder, "demo"), "--threads", options.threads]
        return run(words, beside and options.beside, NUMBA_CACHE_DIR=str(Path(folder, "kernels")))


def ratios(ours, theirs, scale=1.0):
    if theirs is None:
        return ""
    return f"{scale * ours.seconds / theirs.seconds:.3g}, {ours.gigabytes / max(theirs.gigabytes, 1e-9):.2f}"


def print_row(options, name, feature, way, work, earlier):
    """Measure by `work`, which takes `beside`. `earlier` has the runs so far, by input, feature and way."""
    try:
        ours = earlier[name, feature, way] = work()
    except Failed as error:
        print(ROW.format(Path(name).name, feature, way, *["-"] * 7, f"failed: {error}"), flush=True)
        return
    notes, beside = [f"{key} {value:,.4g}" for key, value in ours.notes.items()], None
    if options.beside and way != "als":
        try:
            beside = work(beside=True)
            notes += [f"beside: {key} {value:,.4g}" for key, value in beside.notes.items()]
        except Failed as error:
            notes.append(f"beside failed: {error}")
    als = earlier.get((name, feature, "als")) if way == "python" else None
    tenth = earlier.get((f"{int(name) / 10:.0f}", feature, way)) if name.isdigit() else None
    like = (name, "read-parquet") if feature.startswith("read-") else (name.rpartition("+")[0], feature)
    plain = earlier.get((*like, way))
    cells = [
        f"{ours.seconds:.3f}",
        f"{1e6 * ours.seconds / ours.count:,.1f}" if ours.count else "",
        f"{ours.gigabytes:.2f}",
        f"{ours.seconds / als.seconds:.2f}" if als else "",
        ratios(ours, tenth, 10 * tenth.count / ours.count if tenth and CASES[feature].of_everyone else 1),
        ratios(ours, plain, plain.count / ours.count if plain and ours.count else 1),
        ratios(ours, beside),
    ]
    print(ROW.format(Path(name).name, feature, way, *cells, "; ".join(notes)).rstrip(), flush=True)


def suits(feature, on):
    if feature.startswith("read-"):
        return sweep_sources.is_available(feature.removeprefix("read-"))
    if feature.startswith(("rule-where", "rule-max-per")):
        return on.name.endswith("+item-columns")
    return on.facts["rated"] or not feature.startswith("ratings")


def main(options):
    features = [one for one in [DEMO, *CASES] if any(fnmatch(one, wanted) for wanted in options.features)]
    if not features:
        sys.exit(f"No such feature. Choose among: {' '.join([DEMO, *CASES])}")
    earlier = {}
    sweep_sources.use_local_stores()
    print(ROW.format(*HEADINGS).rstrip(), flush=True)
    if DEMO in features:
        features.remove(DEMO)
        print_row(options, "", DEMO, "command", partial(first_demo, options), earlier)
    # Each input comes after those that it is compared with.
    inputs = sorted(options.inputs, key=lambda name: ("+" in name, int(name) if name.isdigit() else 0))
    for name in inputs if features else ():
        run([Path(__file__).with_name("sweep_inputs.py"), options.folder, name])
        on = input_for(options, name, "", beside=False)
        for feature in (one for one in features if suits(one, on)):
            if feature.startswith("read-"):
                run([sweep_sources.__file__, options.folder, name, feature.removeprefix("read-")])
            for way in (way for way in WAYS if way in options.ways and way in CASES[feature].ways):
                print_row(options, name, feature, way, partial(measure, options, name, feature, way), earlier)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--inputs", nargs="+", default=INPUTS, help=f"shapes: {', '.join(SHAPES)}")
    parser.add_argument(
        "--features",
        nargs="+",
        default=["*"],
        help=f"patterns for {DEMO} {' '.join(CASES)}".replace("%", "%%"),
    )
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--beside", type=Path, metavar="SRC", help="the src folder of another checkout")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--most-users", type=int, default=100_000, help="in place of everyone, a sample")
    parser.add_argument("--runs", type=int, default=3, help="how many to take the best of")
    parser.add_argument("--seconds", type=float, default=60, help="start no further run after so long")
    parser.add_argument("--row", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.row:
        name, feature, way, beside = options.row
        on = input_for(options, name, feature, beside == "1")
        print(json.dumps(sweep_ways.in_this_process(CASES[feature], way, on, options)))
    else:
        main(options)
