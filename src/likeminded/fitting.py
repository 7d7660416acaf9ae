"""From a data set to a fitted model. Importing this brings in LightGBM and scikit-learn."""

from dataclasses import replace

import numpy as np

from likeminded import progress
from likeminded.data.dataset import Dataset
from likeminded.data.periods import cut
from likeminded.data.snapshot import Snapshot
from likeminded.errors import DataError
from likeminded.fitted import Fitted, Parameters, Settings, derive, one_blas_thread
from likeminded.kernels.runtime import in_threads
from likeminded.recommending.ranker_examples import Lists, Stage
from likeminded.recommending.ranker_fit import fit_ranker
from likeminded.recommending.rehearsals import rehearsals
from likeminded.recommending.signal_kinds import usable_signals
from likeminded.recommending.sources import item_penalties
from likeminded.similarity.features import Features
from likeminded.similarity.profiles import possible_profile
from likeminded.similarity.training import PairTraining

_MOST_WORLDS_AT_ONCE = 4
"""Each world is a copy of the derived arrays, so memory limits how many threads can build them."""


def fit(data: Dataset, asked: Settings, threads: int) -> Fitted:
    progress.report("Preparing", 0, 1)
    evidence, periods = cut(data, asked.periods)
    settings = replace(asked, periods=periods, profile=possible_profile(evidence, asked.profile))
    everyone, seed, worlds = Snapshot.of(evidence, periods), settings.seed, min(threads, _MOST_WORLDS_AT_ONCE)
    if (active := everyone.active.sum()) < 2:
        advice = (
            "Add events of more users"
            if periods.window is None
            else "Try a longer --window or another --as-of"
        )
        raise DataError(
            f"Learning about pairs takes two active users, and there are {active} ({periods}). {advice}."
        )
    with one_blas_thread():
        features = Features.choose(evidence, everyone, settings.method, settings.profile)
        progress.report("Preparing", 1, 1)
        pairs = PairTraining.of(features, everyone, periods, seed, worlds)
        predictor, ranker, penalties = pairs.predictor(seed, threads), None, {}
        if settings.method == "best":
            penalties = item_penalties(everyone, features.population)
            stage = Stage(evidence, periods, features.chosen, pairs.stand_ins(seed, threads), penalties)
            jobs = rehearsals(evidence, everyone, np.random.default_rng(seed))
            lists = Lists.joined(
                list(progress.track("Rehearsing", in_threads(stage.rehearse, jobs, worlds), len(jobs)))
            )
            ranker = fit_ranker(lists, usable_signals(dated=evidence.events.time is not None), seed, threads)
    progress.report("Indexing", 0, 1)
    fitted = derive(settings, evidence, Parameters(predictor, ranker, penalties))
    progress.report("Indexing", 1, 1)
    return fitted
