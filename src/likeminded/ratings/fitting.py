"""From a data set to a fitted ratings model."""

import numpy as np

from likeminded import progress
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods, cut, instant_text
from likeminded.data.snapshot import Accounts
from likeminded.errors import DataError
from likeminded.kernels.workspace import one_blas_thread
from likeminded.ratings.adoption import Adoption
from likeminded.ratings.best import train_best
from likeminded.ratings.fitted import Fitted, Settings, derive
from likeminded.ratings.paper import train_paper
from likeminded.ratings.parameters import Parameters
from likeminded.ratings.raters import Raters, latest_ratings, needed
from likeminded.ratings.scale import Scale
from likeminded.ratings.terms import tag_matrix


def fit(evidence: Evidence, settings: Settings, threads: int) -> Fitted:
    with one_blas_thread():
        parameters = _trained(settings, evidence, threads)
    progress.report("Indexing", 0, 1)
    fitted = derive(settings, evidence, parameters)
    progress.report("Indexing", 1, 1)
    return fitted


def rated_evidence(data: Dataset, asked: Periods) -> tuple[Evidence, Periods]:
    """As `cut` gives them, if there is a rating."""
    events, source = data.tables["events"], data.sources["events"].name
    advice = "For views, plays or purchases alone, use `likeminded fit`."
    if "rating" not in events:
        raise DataError(
            f"{source} has no ratings: add a rating column, or name it in likeminded.toml. {advice}"
        )
    if events["rating"].is_null().all():
        raise DataError(f"{source} has no ratings: its rating column is empty. {advice}")
    evidence, periods = cut(data, asked)
    if np.isnan(np.asarray(evidence.events.rating)).all():
        raise DataError(
            f"{source} has no ratings before {instant_text(periods.as_of or 0)}: give a later --as-of"
        )
    return needed(evidence), periods


def _trained(settings: Settings, evidence: Evidence, threads: int) -> Parameters:
    is_best, rng = settings.method == "best", np.random.default_rng(settings.seed)
    scale = Scale.of(latest_ratings(evidence.events)[1], standardised=is_best)
    everyone = Raters.of(Accounts.of(evidence), evidence, settings.periods, scale)
    adoption = Adoption.of(evidence, tag_matrix(evidence), rng)
    progress.report("Preparing", 1, 1)
    if is_best:
        learned = train_best(everyone, tag_matrix(evidence, len(evidence.items) + 1), scale, rng)
    else:
        learned = train_paper(everyone, scale, settings.seed, threads)
    return Parameters(evidence.users, evidence.items, everyone.followees, scale, adoption, *learned)
