"""From evidence to a fitted model. Importing this brings in LightGBM and scikit-learn."""

from dataclasses import replace

import numpy as np

from likeminded import progress
from likeminded.data.evidence import Evidence
from likeminded.data.snapshot import Snapshot
from likeminded.errors import DataError
from likeminded.fitted import Fitted, Parameters, Settings, derive
from likeminded.kernels.threads import in_threads
from likeminded.kernels.workspace import one_blas_thread, using
from likeminded.recommending.friends.training import fit_friend_ranker
from likeminded.recommending.ranker import Ranker
from likeminded.recommending.ranker_examples import Lists, Stage
from likeminded.recommending.ranker_fit import fit_ranker
from likeminded.recommending.rehearsals import rehearsals
from likeminded.recommending.signal_kinds import usable_signals
from likeminded.recommending.sources import item_penalties
from likeminded.similarity.features import Features
from likeminded.similarity.profiles import possible_profile
from likeminded.similarity.scorer import Predictor
from likeminded.similarity.training import PairTraining, worlds_at_once


def fit(evidence: Evidence, asked: Settings, threads: int) -> Fitted:
    settings = replace(asked, profile=possible_profile(evidence, asked.profile))
    with one_blas_thread(), using(threads):
        learned = _learn(evidence, settings, threads)
        # After the rehearsals' memory is freed, since it builds worlds of its own.
        friend_ranker = fit_friend_ranker(
            evidence, settings.periods, settings.profile, settings.seed, threads
        )
        progress.report("Indexing", 0, 1)
        fitted = derive(settings, evidence, Parameters(*learned, friend_ranker))
    progress.report("Indexing", 1, 1)
    return fitted


def _learn(
    evidence: Evidence, settings: Settings, threads: int
) -> tuple[Predictor, Ranker | None, dict[str, float]]:
    periods, seed = settings.periods, settings.seed
    everyone = Snapshot.of(evidence, periods)
    if (active := everyone.active.sum()) < 2:
        advice = (
            "Add events of more users"
            if periods.window is None
            else "Try a longer --window or another --as-of"
        )
        raise DataError(
            f"Learning about pairs takes two active users, and there are {active} ({periods}). {advice}."
        )
    worlds = worlds_at_once(everyone, threads)
    features = Features.choose(evidence, everyone, settings.method, settings.profile)
    penalties = item_penalties(everyone, features.population) if settings.method == "best" else {}
    progress.report("Preparing", 1, 1)
    pairs = PairTraining.of(features, everyone, periods, seed, worlds)
    predictor = pairs.predictor(seed, threads)
    if settings.method != "best":
        return predictor, None, penalties
    stage = Stage(evidence, periods, features.chosen, pairs.stand_ins(seed, threads), penalties)
    jobs = rehearsals(evidence, everyone, np.random.default_rng(seed))
    del everyone, features, pairs  # Each rehearsal needs as much memory again.
    lists = progress.track("Rehearsing", in_threads(stage.rehearse, jobs, worlds), len(jobs))
    signals = usable_signals(dated=evidence.events.time is not None)
    return predictor, fit_ranker(Lists.joined(list(lists)), signals, seed, threads), penalties
