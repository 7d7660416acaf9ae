"""`similar_items`, `users_for` and `vectors` on held-out data, beside implicit's models and simple rules.

    pip install implicit
    python benchmarks/related.py FOLDER... [--tasks items users vectors] [--undated] [--first 0.8]

Each FOLDER is a data folder whose users' ids are whole numbers. Every fifth id is a test user. A rating below
the middle of its scale is neither to be found nor learned from by a peer. ALS is shown with the best of
three settings on the test itself. All run on one thread, and times are of the processor.

items    Test users are hidden from the fit. Given one of their items, find their others.
users    The last tenth of the events is hidden, or without times a fifth of each user's. So are all events of
         a tenth of the items, and of half the test users. Given an item, find who takes it up.
vectors  A fifth of half the test users' items is hidden, and all of the others'. Find them by a dot product.
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from measures import PAIR, recall_and_ndcg
from peers import best, fit_als
from split import places
from threadpoolctl import threadpool_limits

import likeminded as lm

K = 10
ALS_SETTINGS = [{"alpha": 2.0, "l2": 10.0}, {"alpha": 5.0, "l2": 50.0}, {"alpha": 20.0, "l2": 200.0}]
MOST_VIEWED = 806
MOST_LISTS = 10_000
"""The lists of "all" items with a viewer are a sample of so many."""

MOST_ITEMS = 500
LIFTS = [0, 0.3, 1, 3, 10, 30]
NUMBER = pl.col("user_id").cast(pl.Int64)


@dataclass(frozen=True)
class Split:
    """A model of some of the events, and both parts as matrices in the order of its ids."""

    model: lm.LikeMinded
    users: pl.Series
    items: pl.Series
    history: sp.csr_matrix
    seen: sp.csr_matrix
    truth: sp.csr_matrix

    @classmethod
    def fit(cls, data, kept, hidden, listed=None):
        """`listed` users are in the model even if nothing is known of them."""
        tables = {**data.tables, "events": kept}
        if listed is not None:
            ids = listed.unique().sort().to_frame()
            tables["users"] = ids.join(tables["users"], "user_id", "left") if "users" in tables else ids
        model = lm.LikeMinded(threads=1).fit(lm.Dataset(**tables))
        users, items, scale = model.users["user_id"], model.items["item_id"], model.summary["rating_scale"]
        liked = pl.col("rating").fill_null(np.inf) >= np.mean(scale) if scale else True

        def matrix(events):
            pairs = events.select(PAIR).unique().join(model.users, "user_id").join(model.items, "item_id")
            cells = places(pairs["user_id"], users), places(pairs["item_id"], items)
            return sp.csr_matrix((np.ones(pairs.height, np.float32), cells), (len(users), len(items)))

        unseen = hidden.filter(liked).join(kept, PAIR, "anti")
        return cls(model, users, items, matrix(kept.filter(liked)), matrix(kept), matrix(unseen))

    def als_models(self):
        return [fit_als(self.history, 1, 64, **settings).__self__ for settings in ALS_SETTINGS]


def cpu_timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def scored(lists, truth):
    """Recall and NDCG of (rows, K) columns, with -1 for a gap, against a matrix of as many rows."""
    rows, ranks = np.nonzero(lists >= 0)
    found = pl.DataFrame({"user_id": rows, "item_id": lists[rows, ranks].astype(np.int64), "rank": ranks + 1})
    return recall_and_ndcg(found, pl.DataFrame(np.array(truth.nonzero(), np.int64), PAIR, orient="col"), K)


def as_array(frame, owners, others, values=None):
    """A result as (owners, K) places among `others`, or as (owners, others) `values`. Both are named ids."""
    rows, columns = (places(frame[ids.name], ids) for ids in (owners, others))
    if values is None:
        lists = np.full((len(owners), K), -1)
        lists[rows, frame["rank"].to_numpy() - 1] = columns
        return lists
    scores = np.full((len(owners), len(others)), -np.inf)
    scores[rows, columns] = frame[values].to_numpy()
    return scores


def fifth_of_each(events):
    pairs = events.select(PAIR).unique().sort(PAIR).sample(fraction=1, shuffle=True, seed=0)
    return events.join(pairs.sort("user_id", maintain_order=True).gather_every(5), PAIR, "semi")


def similar_items(data):
    events = data.tables["events"]
    split = Split.fit(data, events.filter(NUMBER % 5 != 0), events.filter(NUMBER % 5 == 0), events["user_id"])
    viewers, rng = split.history.getnnz(axis=0), np.random.default_rng(0)
    by_viewers, known = np.argsort(-viewers, kind="stable"), np.flatnonzero(viewers)
    sample = known[:: len(known) // MOST_LISTS + 1]

    # Five draws from each test user's items. Only items with two viewers count, since the peers need some.
    able = split.truth @ sp.diags((viewers > 1).astype(np.float32))
    owners = np.flatnonzero((able.getnnz(axis=1) > 0) & (split.truth.getnnz(axis=1) > 1)).repeat(5)
    asked = np.array([rng.choice(np.sort(able[owner].indices)) for owner in owners])
    truth = split.truth[owners] - sp.eye(len(viewers), format="csr")[asked]
    is_rare, ids = viewers[asked] < 20, split.items.to_list()
    wanted = np.unique(np.r_[sample, asked, by_viewers[:MOST_VIEWED]])

    def ours(rows):
        return split.model.similar_items([ids[row] for row in rows], K)

    def of_peer(model):
        return lambda rows: model.similar_items(rows, K + 1)[0]

    def neighbours(kind):
        model = kind(K=K + 1, num_threads=1)
        model.fit(split.history.astype(np.float64), show_progress=False)
        return of_peer(model)

    def figures(answer):
        first, _ = cpu_timed(lambda: answer(known[:1]))
        one, _ = cpu_timed(lambda: [answer(known[at : at + 1]) for at in range(200)])
        seconds, found = cpu_timed(lambda: answer(wanted))
        lists = np.full((len(viewers), K), -1)
        if answer is ours:
            lists = as_array(found, split.items, split.items.alias("other_id"))
        else:  # Less the item itself.
            order = np.argsort(found == wanted[:, None], axis=1, kind="stable")
            lists[wanted] = np.take_along_axis(found, order[:, :K], axis=1)
        shares = [
            np.bincount(one[one >= 0]).max() / len(one)
            for one in (lists[sample], lists[by_viewers[:MOST_VIEWED]])
        ]
        recall, ndcg = scored(lists[asked], truth)
        rare = scored(lists[asked[is_rare]], truth[is_rare])[1]
        return ndcg, recall, rare, *shares, first, one * 5, len(wanted) / seconds

    print(f"{'items':12} NDCG  recall  NDCG, under 20 viewers | most lists: all, top {MOST_VIEWED}", end="")
    print(" | first s, one ms, items/s")
    rows = {
        "likeminded": figures(ours),
        "cosine": figures(neighbours(CosineRecommender)),
        "BM25": figures(neighbours(BM25Recommender)),
        "ALS": max(figures(of_peer(model)) for model in split.als_models()),
        "popularity": figures(lambda rows: np.tile(by_viewers[: K + 1], (len(rows), 1))),
    }
    for name, row in rows.items():
        print("{:12} {:.4f} {:.4f} {:.4f} | {:4.0%} {:4.0%} | {:.2f} {:.3f} {:9,.0f}".format(name, *row))


def users_for(data):
    events, rng = data.tables["events"], np.random.default_rng(0)
    ids, is_dated = events["item_id"].unique().sort(), "time" in events.columns
    is_later = pl.col("time") >= pl.col("time").quantile(0.9)
    later = events.filter(is_later) if is_dated else fifth_of_each(events)
    earlier = events.filter(~is_later) if is_dated else events.join(later, PAIR, "anti")
    is_new = pl.col("item_id").is_in(ids.filter(rng.random(len(ids)) < 0.1).implode())
    split = Split.fit(data, earlier.filter(~is_new, NUMBER % 10 != 0), later, earlier["user_id"])
    model, users, lengths = split.model, split.users, split.history.getnnz(axis=1)
    lately = earlier.top_k(earlier.height // 10, by="time") if is_dated else earlier
    activity = np.bincount(places(lately["user_id"], users), minlength=len(users)) * (lengths > 0)
    viewers, factors = split.history.getnnz(axis=0), split.als_models()
    is_hidden = (users.cast(pl.Int64) % 10 == 0).to_numpy()
    cases = {
        "known items": (viewers > 1, lengths > 0),
        "new items": (split.seen.getnnz(axis=0) == 0, lengths > 0),
        "no history": (viewers > 1, is_hidden),
    }
    first, _ = cpu_timed(lambda: model.users_for(split.items[0]))
    print(f"{'users':12} NDCG (what two lists have in common); first {first:.1f} s")
    for case, (of_items, of_users) in cases.items():
        truth = split.truth[of_users].T.tocsr()
        rows = np.sort(rng.permutation(np.flatnonzero(of_items & (truth.getnnz(axis=1) > 0)))[:MOST_ITEMS])
        items, truth, seen = split.items[rows], truth[rows], split.seen[of_users].T.tocsr()[rows]
        lifts = as_array(model.users_for(items.to_frame(), len(users)), items, users, "score")
        ranked = model.recommend(users.filter(of_users).to_frame(), len(items), only=items.to_frame())
        rivals = {
            "likeminded": [lifts],
            "ranker": [as_array(ranked, items, users, "score")],
            "ALS": [one.item_factors[rows] @ one.user_factors.T for one in factors],
            "most active": [np.tile(one, (len(rows), 1)) for one in (lengths, activity)],
            "random": [rng.random(lifts.shape)],
        }
        texts = []
        for name, ways in rivals.items():
            ties = rng.random(truth.shape) * 1e-9
            ndcg, overlap = max(_found(best(one[:, of_users] + ties, seen, K)[0], truth) for one in ways)
            texts.append(f"{name} {ndcg:.3f} ({overlap:.0%})")
        print(f"{case:12}", ", ".join(texts), end="; ")
        print(f"{len(rows)} items, taken by {np.count_nonzero(truth.getnnz(axis=0))} users")
        print(f"{'':12} lift said, and found:", _calibration(lifts[:, of_users], truth.toarray()))


def _found(lists, truth):
    counts = np.bincount(lists.ravel())
    return scored(lists, truth)[1], counts @ (counts - 1) / K / len(lists) / (len(lists) - 1)


def _calibration(lifts, truth):
    """In bands, the mean lift among these users, and how many times their share of its takers they were."""
    is_open = np.isfinite(lifts)
    said, found = ((one / np.mean(one, 1, keepdims=True, where=is_open))[is_open] for one in (lifts, truth))
    bands = np.digitize(said, LIFTS)
    means = [(said[bands == band].mean(), found[bands == band].mean()) for band in np.unique(bands)]
    return ", ".join("{:.2g} {:.2g}".format(*both) for both in means)


def vectors(data):
    events = data.tables["events"]
    hidden = pl.concat([fifth_of_each(events.filter(NUMBER % 10 == 5)), events.filter(NUMBER % 10 == 0)])
    split = Split.fit(data, events.join(hidden, PAIR, "anti"), hidden, events["user_id"])
    model, viewers, factors = split.model, split.history.getnnz(axis=0), split.als_models()
    seconds, of_users = cpu_timed(lambda: model.vectors(users=split.users.to_frame()))
    of_users = of_users["vector"].to_numpy()
    of_items = model.vectors(items=split.items.to_frame())["vector"].to_numpy()
    print(f"{'vectors':12} NDCG; {of_users.shape[1]} dimensions, {len(of_users) / seconds:,.0f} users/s")
    for case, remainder in ("with history", 5), ("no history", 0):
        rows = np.flatnonzero(
            (split.users.cast(pl.Int64) % 10 == remainder).to_numpy() & (split.truth.getnnz(axis=1) > 0)
        )
        top, users = partial(best, had=split.seen[rows], k=K), split.users[rows]
        rivals = {
            "dot product": [top(of_users[rows] @ of_items.T)[0]],
            "recommend": [as_array(model.recommend(users.to_frame(), K), users, split.items)],
            "ALS": [top(one.user_factors[rows] @ one.item_factors.T)[0] for one in factors if remainder],
            "popularity": [top(np.tile(viewers.astype(np.float32), (len(rows), 1)))[0]],
        }
        ndcgs = {
            name: max(scored(one, split.truth[rows])[1] for one in ways)
            for name, ways in rivals.items()
            if ways
        }
        print(f"{case:12}", ", ".join(f"{name} {ndcg:.3f}" for name, ndcg in ndcgs.items()))


def read(folder, options):
    tables = lm.Dataset.read(folder).tables
    if "time" in (events := tables["events"]).columns:
        events = events.filter(pl.col("time") <= pl.col("time").quantile(options.first))
    return lm.Dataset(
        **{**tables, "events": events.drop("time", strict=False) if options.undated else events}
    )


TASKS = {"items": similar_items, "users": users_for, "vectors": vectors}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--undated", action="store_true", help="drop the events' times")
    parser.add_argument("--first", type=float, default=1.0, help="use only this share of dated events")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="implicit")
    small = lm.LikeMinded(threads=1).fit(lm.synthesize(100))
    small.similar_items("v1"), small.users_for("v1")  # Compiles the kernels.
    with threadpool_limits(1):
        for folder in options.folders:
            print(folder.name, flush=True)
            for task in options.tasks:
                TASKS[task](read(folder, options))
