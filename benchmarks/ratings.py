"""The manual's ratings figures that the outside scorer does not give. Everything runs on one thread.

python benchmarks/ratings.py peer DATA   Fit time and RMSE beside SVD++ from scikit-surprise
python benchmarks/ratings.py sweeps      The time of a sweep, as synthetic data grows tenfold
python benchmarks/ratings.py planted     How well planted shared parts and link weights are recovered
python benchmarks/ratings.py links DATA  The shared part with real links, and with shuffled ones
"""

import argparse

import numpy as np
import polars as pl
from measures import timed
from threadpoolctl import threadpool_limits

import likeminded as lm
from likeminded.data.periods import Periods
from likeminded.data.synthetic.sharing import Planted
from likeminded.evaluation.ratings import hide_ratings
from likeminded.ratings import training
from likeminded.ratings.fitting import rated_evidence
from likeminded.ratings.raters import Raters, Scale, latest_ratings, tag_matrix
from likeminded.ratings.solver import GibbsSampler

ROUNDS = 5
FACETS = 5


def fit(data, method="best"):
    return lm.SharedInterests(method=method, threads=1).fit(data)


def peer(options):
    """Our time includes choosing settings. The peer runs with its defaults, and with its faster cache."""
    import surprise

    data, rng = lm.Dataset.read(options.data), np.random.default_rng(0)
    backtest, hidden = hide_ratings(data, Periods(), rng, by_time=False)
    known = (
        backtest.data.tables["events"]
        .drop_nulls("rating")
        .unique(["user_id", "item_id"], keep="last", maintain_order=True)
    )
    reader = surprise.Reader(rating_scale=(known["rating"].min(), known["rating"].max()))
    rows = known.select("user_id", "item_id", "rating", time=None).rows()
    training, hidden = surprise.Dataset(reader).construct_trainset(rows), hidden.drop_nulls("rating")

    def show(name, seconds, guesses):
        print(f"{name:24} {seconds:6.1f} s   RMSE {np.sqrt(((hidden['rating'] - guesses) ** 2).mean()):.4f}")

    print(f"{known.height:,} ratings known, {hidden.height:,} hidden")
    fit(Planted.draw(100).data)  # Compiles the kernels.
    for method in "best", "paper":
        seconds, model = timed(fit, backtest.data, method)
        show(method, seconds, model.predict(hidden)["rating"])
    for cached in False, True:
        seconds, model = timed(surprise.SVDpp(cache_ratings=cached, random_state=0).fit, training)
        guesses = pl.Series([float(model.predict(user, item).est) for user, item, _ in hidden.iter_rows()])
        show("Surprise SVD++" + ", cached" * cached, seconds, guesses)


def sweeps(options):
    for user_count in options.user_counts:
        evidence, periods = rated_evidence(lm.synthesize(user_count), Periods())
        scale = Scale.fit(latest_ratings(evidence.events)[1], standardised=True)
        all_users = Raters.from_evidence(evidence, periods, scale)
        size = all_users.ratings.nnz + all_users.followees.nnz
        tags = tag_matrix(evidence, len(evidence.items) + 1)
        problem = training.best_problem(all_users, tags)
        steps = {
            "best": GibbsSampler.start(problem, FACETS, np.random.default_rng(0)).step,
            "paper": training.paper_solver(training.paper_problem(all_users), 4.0, 0.5, 0).sweep,
        }
        for method, step in steps.items():
            seconds = min(timed(step)[0] for _ in range(ROUNDS))
            print(
                f"{method:6}{user_count:10,} users {size:11,} ratings and links",
                f"{seconds:8.3f} s {1e9 * seconds / size:5.0f} ns each",
            )


def planted(_):
    print("Synthetic, 2,000 users, means over seeds 0 to 2. Correlations are with what was planted.")
    for method in "best", "paper":
        for sharing in 1, 0.5, 0:
            found = pl.DataFrame(
                [recovery(Planted.draw(2000, sharing=sharing, seed=seed), method) for seed in range(3)]
            )
            print(
                f"{method:6}sharing {sharing:<4}",
                *(f"{column.name} {column.mean():.3f} " for column in found),
            )


def recovery(truth, method):
    model, rng = fit(truth.data, method), np.random.default_rng(0)
    users, items = rng.integers(len(truth.shared), size=50_000), rng.integers(len(truth.items), size=50_000)
    parts = model.predict(pl.DataFrame({"user_id": users, "item_id": items}))
    all_users = np.arange(len(truth.shared))
    shares = model.interests(all_users, 1).filter(part="shared")["share"].to_numpy()
    # Facets have no identity, so a link's weights are compared by their mean, times the follower's followees.
    links = model.followee_weights(all_users).cast({"user_id": int, "followee_id": int})
    weights = links.group_by("user_id", "followee_id").agg(pl.mean("weight")).sort("user_id", "followee_id")
    weights = weights["weight"].to_numpy() * np.bincount(truth.links[0])[truth.links[0]]
    return {
        "planted share": truth.shares.mean(),
        "found share": shares.mean(),
        "r(shared)": correlation(parts["shared"].to_numpy(), truth.shared_part(users, items)),
        "r(share)": correlation(shares, truth.shares),
        "r(weight)": correlation(weights, truth.weights.mean(axis=1)),
    }


def correlation(one, other):
    return np.corrcoef(one, other)[0, 1] if one.std() and other.std() else np.nan


def links(options):
    data = lm.Dataset.read(options.data)
    follows = data.tables["follows"]
    ids = pl.concat([follows["user_id"], follows["followee_id"]]).unique().sort()
    others = ids.gather(np.random.default_rng(0).permutation(len(ids)))
    shuffled = follows.with_columns(pl.col("user_id", "followee_id").replace(ids, others))
    for name, table in ("real", follows), ("shuffled", shuffled):
        model = fit(lm.Dataset(**{**data.tables, "follows": table}))
        parts = model.interests(data.tables["events"], 1).group_by("part").agg(pl.mean("share", "strength"))
        print(
            f"{name:9}",
            *("{}: share {:.3f}, strength {:.3f} ".format(*row) for row in parts.sort("part").rows()),
        )


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (peer, sweeps, planted, links)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=tasks)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--user-counts", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    if options.task in ("peer", "links") and options.data is None:
        parser.error(f"{options.task} needs a data folder")
    with threadpool_limits(1):
        tasks[options.task](options)
