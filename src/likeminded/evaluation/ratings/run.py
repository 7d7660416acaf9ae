"""Hide some ratings, fit on the rest, and see who predicts them and their raters."""

import numpy as np

from likeminded.answering import thread_count
from likeminded.arguments import one_of, seed_number, whole_number
from likeminded.arrays import row_sizes, take
from likeminded.data.dataset import Dataset
from likeminded.data.periods import Instant, Periods, instant_text
from likeminded.errors import UsageError
from likeminded.evaluation.ratings import findings
from likeminded.evaluation.ratings.accuracy import Accuracy
from likeminded.evaluation.ratings.baselines import bias_ratings
from likeminded.evaluation.ratings.influence import influence_figures
from likeminded.evaluation.ratings.result import DEFAULT, Figures, RatingsEvaluation, Setup
from likeminded.evaluation.ratings.split import LINK_TABLES, Split
from likeminded.ratings.fitted import Fitted, Settings
from likeminded.ratings.fitting import fit, rated_evidence

_MOST_K = 1000


def evaluate_ratings(
    data: Dataset,
    *,
    k: int = 10,
    split: str = "time",
    as_of: Instant | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> RatingsEvaluation:
    """Compare predicted ratings with simple baselines, and k seed users with the k most followed.

    The latest fifth of the ratings is hidden. With `split="random"`, or without dates, a random fifth is.
    The other settings are those of `SharedInterests`.
    """
    if not isinstance(data, Dataset):
        raise UsageError(
            "evaluate_ratings takes a Dataset: use Dataset.read(folder) or Dataset(events=frame)"
        )
    k, by_time = whole_number("k", k, 1, _MOST_K), one_of("split", split, ("time", "random")) == "time"
    seed, threads = seed_number(seed), thread_count(threads)
    rng = np.random.default_rng(seed)
    parted = Split.of(data, Periods.parse(as_of, None, None), rng, by_time=by_time)

    def fitted(method: str, known: Dataset) -> Fitted:
        evidence, periods = rated_evidence(known, parted.periods)
        return fit(evidence, Settings(method, periods, seed), threads)

    best, paper = fitted(DEFAULT, parted.known), fitted("paper", parted.known)
    test, scale = Accuracy.of(parted.ratings, best), best.parameters.scale
    guesses = {DEFAULT: test.predicted(best)["rating"], "paper": test.predicted(paper)["rating"]}
    if best.summary["links"]:
        guesses["no_links"] = test.predicted(fitted(DEFAULT, parted.without_links))["rating"]
    guesses["biases"] = bias_ratings(best.derived.everyone, scale, *test.rows(best), rng)
    guesses["mean"] = np.full(parted.ratings.height, scale.mean)
    found = Figures(
        _setup(parted, test, best, paper, k),
        test.errors(guesses),
        test.gains(guesses),
        test.coverage(best),
        *influence_figures(best, parted.hidden, k, rng),
    )
    return RatingsEvaluation(
        **vars(found), findings=tuple(findings.findings(found)), notes=tuple(findings.notes(found.setup))
    )


def _setup(split: Split, test: Accuracy, best: Fitted, paper: Fitted, k: int) -> Setup:
    (users, items), tables = test.rows(best), split.known.tables
    undated = (name for name in LINK_TABLES if name in tables and "time" not in tables[name])
    return Setup(
        k=k,
        seed=best.settings.seed,
        cut=None if split.cut is None else instant_text(split.cut),
        dated="time" in tables["events"],
        known_ratings=best.summary["ratings"],
        links=best.summary["links"],
        hidden_ratings=test.hidden.height,
        test_users=test.hidden["user_id"].n_unique(),
        new_user_share=float(np.mean(take(row_sizes(best.derived.everyone.ratings), users, 0) == 0)),
        new_item_share=float(np.mean(best.derived.items.take(items).counts == 0)),
        undated_links=() if split.cut is None else tuple(undated),
        chosen={one.settings.method: one.parameters.chosen for one in (best, paper)},
    )
