"""The manual's ratings figures that the outside scorer does not give. Everything runs on one thread.

python benchmarks/ratings.py peer DATA           Fit time and RMSE beside SVD++ from scikit-surprise
python benchmarks/ratings.py sweeps              The time of a sweep, as synthetic data grows tenfold
python benchmarks/ratings.py planted             How well planted shared parts are recovered
python benchmarks/ratings.py weights             How well planted link weights are, beside an oracle
python benchmarks/ratings.py links DATA          The shared part and the weights, on real and shuffled links
python benchmarks/ratings.py interests DATA      Listed interests between seeds, and on permuted ratings
python benchmarks/ratings.py controversial DATA  Divisive items between halves, and on permuted ratings
python benchmarks/ratings.py influence DATA      The backtest's verdict, on real and shuffled links
"""

import argparse
import logging

import numpy as np
import polars as pl
from measures import timed
from threadpoolctl import threadpool_limits

import likeminded as lm
from likeminded.data.periods import Periods
from likeminded.data.synthetic.sharing import FACET_SPREAD, Planted
from likeminded.evaluation.ratings import hide_ratings
from likeminded.ratings import training
from likeminded.ratings.agreement import Agreement, pair_agreements
from likeminded.ratings.controversy import Disagreement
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

    def report(name, seconds, guesses):
        print(f"{name:24} {seconds:6.1f} s   RMSE {np.sqrt(((hidden['rating'] - guesses) ** 2).mean()):.4f}")

    print(f"{known.height:,} ratings known, {hidden.height:,} hidden")
    fit(Planted.draw(100).data)  # Compiles the kernels.
    for method in "best", "paper":
        seconds, model = timed(fit, backtest.data, method)
        report(method, seconds, model.predict(hidden)["rating"])
    for cached in False, True:
        seconds, model = timed(surprise.SVDpp(cache_ratings=cached, random_state=0).fit, training)
        guesses = pl.Series([float(model.predict(user, item).est) for user, item, _ in hidden.iter_rows()])
        report("Surprise SVD++" + ", cached" * cached, seconds, guesses)


def sweeps(options):
    for user_count in options.user_counts:
        evidence, periods = rated_evidence(lm.synthesize(user_count), Periods())
        scale = Scale.fit(latest_ratings(evidence.events)[1], standardised=True)
        all_users = Raters.from_evidence(evidence, periods, scale)
        size = all_users.ratings.nnz + all_users.followees.nnz
        tags = tag_matrix(evidence, len(evidence.items) + 1)
        problem = training.best_problem(all_users, tags, Agreement(0, 0, all_users.followees.data))
        steps = {
            "best": GibbsSampler.start(problem, [True] * (FACETS + 1), np.random.default_rng(0)).step,
            "paper": training.paper_solver(
                training.paper_problem(all_users.ratings, all_users.followees), 4.0, 0.5, 0
            ).sweep,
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
            truths = (Planted.draw(2000, sharing=sharing, seed=seed) for seed in range(3))
            show(f"{method:6}sharing {sharing:<4}", [recovery(truth, method) for truth in truths])


def show(name, rows):
    print(name, *(f"{column.name} {column.mean():.3f} " for column in pl.DataFrame(rows)), flush=True)


def recovery(truth, method):
    model, rng = fit(truth.data, method), np.random.default_rng(0)
    users, items = rng.integers(len(truth.shared), size=50_000), rng.integers(len(truth.items), size=50_000)
    parts = model.predict(pl.DataFrame({"user_id": users, "item_id": items}))
    shares = model.interests(np.arange(len(truth.shared)), 1).filter(part="shared")["share"].to_numpy()
    return {
        "planted share": truth.shares.mean(),
        "found share": shares.mean(),
        "r(shared)": correlation(parts["shared"].to_numpy(), truth.shared_part(users, items)),
        "r(share)": correlation(shares, truth.shares),
    }


def correlation(one, other):
    return np.corrcoef(one, other)[0, 1] if one.std() and other.std() else np.nan


def weights(_):
    print(
        "Synthetic, 2,000 users who pick 40 items, means over seeds 0 to 2, where both users have 30 ratings."
    )
    for method in "best", "paper":
        for copying in 0, 0.1, 0.2:
            truths = (
                Planted.draw(2000, seed=seed, ratings_per_user=40, copying=copying) for seed in range(3)
            )
            show(f"{method:6}copying {copying:<4}", [weight_recovery(truth, method) for truth in truths])


def weight_recovery(truth, method):
    """Facets have no identity, so a link is judged by its mean weight, times the follower's followees."""
    followers, followees = truth.links
    rows = fit(truth.data, method).followee_weights(np.arange(len(truth.shared)))
    links = rows.cast({"user_id": int, "followee_id": int}).group_by("user_id", "followee_id")
    links = links.agg(pl.mean("weight", "certainty")).sort("user_id", "followee_id")
    counts = np.bincount(truth.data.tables["events"]["user_id"].cast(int), minlength=len(truth.shared))
    known, wanted = (counts[followers] >= 30) & (counts[followees] >= 30), truth.weights.mean(axis=1)
    found = links["weight"].to_numpy() * np.bincount(followers)[followers]
    return {
        "r": correlation(found[known], wanted[known]),
        "r of the oracle": correlation(oracle_weights(truth)[known], wanted[known]),
        "certainty": links["certainty"].mean(),
    }


def oracle_weights(truth):
    """The best linear guess from the follower's whole taste and their followees' own vectors, all exact."""
    followers, followees = truth.links
    parts = truth.individual[followees] / np.bincount(followers)[followers, None]
    surprises, variances = truth.individual + truth.shared, np.full_like(truth.shared, FACET_SPREAD**2)
    np.add.at(surprises, followers, -parts)
    np.add.at(variances, followers, parts**2 * truth.weights.var())
    return (parts * (surprises / variances)[followers]).mean(axis=1)


def changed(data, **tables):
    return lm.Dataset(**{**data.tables, **tables})


def with_shuffled_links(data, seed):
    return changed(data, follows=data.tables["follows"].with_columns(pl.col("followee_id").shuffle(seed)))


def with_permuted_ratings(data, seed):
    return changed(data, events=data.tables["events"].with_columns(pl.col("rating").shuffle(seed)))


def links(options):
    data = lm.Dataset.read(options.data)
    raters = data.tables["events"]["user_id"].unique().sort()

    def figures(model):
        shared = model.interests(raters, 1).filter(part="shared")
        rows = model.followee_weights(raters).group_by("user_id", "followee_id").agg(pl.mean("weight"))
        weights, evens = rows.select("weight", even=1 / pl.len().over("user_id")).to_numpy().T
        return {
            "r(weight, 1 / followees)": correlation(weights, evens),
            "share": shared["share"].mean(),
            "strength": shared["strength"].mean(),
            **model.summary["agreement"],
        }

    for method in "best", "paper":
        show(f"{method:6}real    ", [figures(fit(data, method))])
        show(
            f"{method:6}shuffled",
            [figures(fit(with_shuffled_links(data, seed), method)) for seed in range(3)],
        )
    agreement_by_weight(data)


def agreement_by_weight(data):
    """Whether the links that a fit on half the items weighs more agree more on the other half."""
    events, is_known = data.tables["events"], pl.col("item_id").rank("dense") % 2 == 0
    rows = fit(changed(data, events=events.filter(is_known))).followee_weights(events["user_id"].unique())
    rows = rows.group_by("user_id", "followee_id").agg(pl.mean("weight")).sort("user_id", "followee_id")
    rows = rows.with_columns(pl.col("weight") * pl.len().over("user_id"))
    other = fit(changed(data, events=events.filter(~is_known)), "paper")._fitted
    if not rows["weight"].std():
        print("Half of the items show no shared taste.")
        return
    pairs = (other.evidence.users.rows(rows[name]) for name in ("user_id", "followee_id"))
    products, counts = pair_agreements(other.residuals.cells, *pairs)
    rows = (
        rows.with_columns(products=products / other.residuals.variance, counts=counts)
        .filter(pl.col("counts") > 0)
        .sort("weight")
    )
    for name, third in zip(
        ("lowest", "middle", "highest"), np.array_split(np.arange(rows.height), 3), strict=True
    ):
        weight, products, counts = rows[third].select("weight", "products", "counts").to_numpy().T
        mean = np.average(products, weights=counts)
        error = np.sqrt(np.sum((counts * (products - mean)) ** 2)) / counts.sum()
        print(f"{name:8} third: weight {weight.mean():.3f}, agreement elsewhere {mean:.3f} ± {error:.3f}")


def interests(options):
    data = lm.Dataset.read(options.data)
    models = fit(data), lm.SharedInterests(seed=1, threads=1).fit(data), fit(with_permuted_ratings(data, 0))
    for by, column in [("tag", "tag")] * ("item_tags" in data.tables) + [("item", "item_id")]:
        lists = [model.interests(model.users, by=by).drop_nulls(column) for model in models]
        for part in "individual", "shared":
            one, other, permuted = (rows.filter(part=part) for rows in lists)
            tops = one.filter(rank=1).join(other.filter(rank=1), on="user_id")
            if tops.height:
                print(
                    f"{by:5}{part:11}{one['user_id'].n_unique():6,} users listed,",
                    f"{permuted['user_id'].n_unique():4,} if permuted. Another seed has the same top for",
                    f"{(tops[column] == tops[column + '_right']).mean():.0%} of those whom both list, and",
                    f"{one.join(other, on=['user_id', column]).height / one.height:.0%} of the rows.",
                )


def controversial(options):
    """The items do not depend on the method, so the quicker one finds them."""
    data = lm.Dataset.read(options.data)
    events, model = data.tables["events"], fit(data)
    listed = model.controversial(10_000, fans=1)
    named = listed.head(20).select(pl.any_horizontal(pl.col("liked_with", "disliked_with").is_not_null()))
    print(
        f"{listed.height} items. Of the top 20, {named.sum().item()} divide a named taste, and one user is a",
        f"fan of at most {model.controversial(20)['user_id'].value_counts()['count'].max()}.",
    )
    logging.getLogger("likeminded").setLevel(logging.ERROR)
    show("Means over 5 draws:", [halves(data, events, seed) for seed in range(5)])


def halves(data, events, seed):
    is_first = pl.col("user_id").is_in(
        events["user_id"].unique().sort().sample(fraction=0.5, seed=seed).implode()
    )
    models = [fit(changed(data, events=events.filter(part)), "paper") for part in (is_first, ~is_first)]
    first, second = (model.controversial(10, fans=1)["item_id"] for model in models)
    state = models[1]._fitted
    excess = Disagreement.measure(state.residuals).excess[state.evidence.items.rows(first)]
    return {
        "listed by a half": len(first),
        "in both top tens": len(set(first) & set(second)),
        "share with an excess in the other half": np.mean(excess > 0) if len(first) else None,
        "listed on permuted ratings": fit(with_permuted_ratings(data, seed), "paper")
        .controversial(10_000, fans=1)
        .height,
    }


def influence(options):
    data = lm.Dataset.read(options.data)
    for name, one in ("real", data), ("shuffled", with_shuffled_links(data, 0)):
        print(f"With {name} follows:", *lm.evaluate_ratings(one, threads=1).findings[-3:], sep="\n  ")


if __name__ == "__main__":
    on_data = peer, links, interests, controversial, influence
    tasks = {task.__name__: task for task in (sweeps, planted, weights, *on_data)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=tasks)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--user-counts", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    if tasks[options.task] in on_data and options.data is None:
        parser.error(f"{options.task} needs a data folder")
    with threadpool_limits(1):
        tasks[options.task](options)
