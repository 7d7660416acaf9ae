"""Recall and NDCG on a given split, beside implicit's ALS, EASE and popularity.

    pip install implicit
    python benchmarks/split.py FOLDER [-k 10] [--goal buy] [--models likeminded ease] [--ease-l2 300]

FOLDER holds `train/`, a data folder, and `test.*`, with user_id and item_id. A `protocol.json` there, such as
{"k": 10, "fit": ["--goal", "buy"]}, gives the defaults.

All items are ranked, less those that the user has had: with a goal, in events of that type alone. The peers
learn from all events alike, and give the most popular items to users who have none. Where a peer's options
have several values, the best are chosen on a hold-out of the training data. Times leave out that choice, and
reading the data.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from measures import PAIR, recall_and_ndcg, timed
from peers import BATCH, fit_als, fit_ease, most_popular
from threadpoolctl import threadpool_limits

import likeminded as lm
from likeminded.io.cleaning import read_ids

MODELS = ["likeminded", "als", "ease", "popularity"]
GRIDS = {
    "als": {"factors": [256], "alpha": [2.0, 10.0, 50.0], "l2": [10.0, 50.0, 250.0]},
    "ease": {"l2": [20.0, 60.0, 200.0, 600.0, 2000.0]},
    "popularity": {},
}
EASE_ITEMS = 20_000
"""Its matrix then takes 1.6 GB. Trials of settings cover half as many items, in an eighth of the time."""


@dataclass(frozen=True)
class Training:
    """Events as the peers take them. Items are numbered from the most popular."""

    users: pl.Series
    items: pl.Series
    history: sp.csr_matrix
    had: sp.csr_matrix

    @classmethod
    def build(cls, events, truth):
        users = pl.concat([events["user_id"], truth["user_id"]]).unique().sort()
        pairs = events.group_by(PAIR).agg(pl.any("had"))
        counts = pairs.group_by("item_id").agg(pl.sum("had"), pl.len())
        items = counts.sort("had", "len", "item_id", descending=True)["item_id"]

        def matrix(rows):
            cells = places(rows["user_id"], users), places(rows["item_id"], items)
            return sp.csr_matrix((np.ones(rows.height, np.float32), cells), (len(users), len(items)))

        return cls(users, items, matrix(pairs), matrix(pairs.filter("had")))

    def lists(self, recommend, truth, k):
        asked, parts = places(truth["user_id"].unique().sort(), self.users), []
        known = self.history.getnnz(axis=1)[asked] > 0
        for answer, users in (recommend, asked[known]), (most_popular, asked[~known]):
            for start in range(0, len(users), BATCH):
                batch = users[start : start + BATCH]
                items, scores = answer(batch, self.had[batch], min(k, len(self.items)))
                rows, ranks = np.nonzero(scores > np.finfo(np.float32).min)  # Less what was had.
                ids = {"user_id": self.users[batch[rows]], "item_id": self.items[items[rows, ranks]]}
                parts.append(pl.DataFrame(ids | {"rank": ranks + 1}))
        return pl.concat(parts)


def places(ids, among):
    return ids.replace_strict(among, np.arange(len(among)), return_dtype=pl.Int32).to_numpy()


def marked_events(data, goals):
    """The events, with whether each makes its item one that the user has had."""
    events = data.tables["events"]
    if not goals:
        return events.with_columns(had=True)
    types = events.get_column("type", default=pl.Series([""])).cast(pl.String).str.to_lowercase()
    had = types.is_in([goal.lower() for goal in goals]).fill_null(False)
    if not had.any():
        sys.exit(f"No training event has the type {' or '.join(goals)}")
    return events.with_columns(had=had)


def hold_out(events, truth):
    """The events less a part like the test, and that part: each user's last items, or any without times."""
    had = events.filter("had").sample(fraction=1, shuffle=True, seed=0)
    if "time" in had.columns:
        had = had.sort("time", maintain_order=True)
    had = had.select(PAIR).unique(maintain_order=True)
    count = (pl.len() * truth.height / (truth.height + had.height)).round().clip(1)
    hidden = had.filter((pl.int_range(pl.len()) >= (pl.len() - count).clip(1)).over("user_id"))
    kept = events.filter("had").join(hidden, on=PAIR, how="anti")
    return pl.concat([kept, events.filter(~pl.col("had"))]), hidden


def fit_peer(name, training, settings, options, trial=False):
    if name == "als":
        return fit_als(training.history, options.threads, **settings)
    if name == "ease":
        return fit_ease(training.history[:, : options.ease_items // (2 if trial else 1)], **settings)
    return most_popular


def worded(settings):
    return ", ".join(f"{name} {value:g}" for name, value in settings.items())


def choose_settings(name, events, truth, options):
    values = (getattr(options, f"{name}_{setting}") for setting in GRIDS[name])
    grid = [dict(zip(GRIDS[name], chosen, strict=True)) for chosen in product(*values)]
    if len(grid) == 1:
        return grid[0]
    kept, hidden = hold_out(events, truth)
    if hidden.is_empty():
        sys.exit(
            f"No user has had two items, so nothing can be held out. Give each --{name} option one value."
        )
    training = Training.build(kept, hidden)

    def ndcg(settings):
        lists = training.lists(fit_peer(name, training, settings, options, trial=True), hidden, options.k)
        figure = recall_and_ndcg(lists, hidden, options.k)[1]
        print(f"  {name}, {worded(settings)}: NDCG {figure:.4f} on the hold-out", file=sys.stderr)
        return figure

    return max(grid, key=ndcg)


def run_peer(name, events, truth, options):
    settings, training = choose_settings(name, events, truth, options), Training.build(events, truth)
    fit_seconds, recommend = timed(fit_peer, name, training, settings, options)
    note = worded(settings)
    if name == "ease" and len(training.items) > options.ease_items:
        note += f"; only the {options.ease_items:,} most seen of {len(training.items):,} items"
    return fit_seconds, *timed(training.lists, recommend, truth, options.k), note


def run_ours(data, truth, options):
    small = lm.LikeMinded(threads=options.threads).fit(lm.synthesize(300))
    small.recommend(small.users)  # Compiles the kernels.
    goal = {"goal": options.goal} if options.goal else {}
    fit_seconds, model = timed(lm.LikeMinded(threads=options.threads, **goal).fit, data)
    return fit_seconds, *timed(model.recommend, truth["user_id"].unique().sort().to_frame(), options.k), ""


def main(options):
    tests = list(options.folder.glob("test.*"))
    if len(tests) != 1:
        sys.exit(f"{options.folder} must hold train/ and one test file, such as test.csv")
    data, truth = lm.Dataset.read(options.folder / "train"), read_ids(tests[0], PAIR).select(PAIR).unique()
    events, users, k = marked_events(data, options.goal), truth["user_id"].n_unique(), options.k
    print(f"{events.height:,} training events; {truth.height:,} test pairs of {users:,} users")
    print(f"{'':10} {f'recall@{k}':>10} {f'NDCG@{k}':>8} {'fit, s':>8} {'users/s':>10}", flush=True)
    for name in options.models:
        fit_seconds, seconds, lists, note = (
            run_ours(data, truth, options) if name == "likeminded" else run_peer(name, events, truth, options)
        )
        recall, ndcg = recall_and_ndcg(lists, truth, k)
        row = f"{name:10} {recall:10.4f} {ndcg:8.4f} {fit_seconds:8.1f} {users / seconds:10,.0f}  {note}"
        print(row.rstrip(), flush=True)


def read_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("-k", type=int, help="the length of the lists (10, without a protocol)")
    parser.add_argument("--goal", action="append", metavar="TYPE")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--threads", type=int, default=2)
    for name, grid in GRIDS.items():
        for setting, values in grid.items():
            parser.add_argument(
                f"--{name}-{setting}", type=type(values[0]), nargs="+", default=values, help="%(default)s"
            )
    parser.add_argument(
        "--ease-items", type=int, default=EASE_ITEMS, help="EASE covers only the %(default)s most seen items"
    )
    options = parser.parse_args()
    path = options.folder / "protocol.json"
    protocol = json.loads(path.read_text()) if path.exists() else {}
    options.k = options.k or protocol.get("k", 10)
    options.goal = options.goal or parser.parse_args([str(options.folder), *protocol.get("fit", [])]).goal
    return options


if __name__ == "__main__":
    options = read_options()
    with threadpool_limits(options.threads):
        main(options)
