"""Training the item ranker: build the components within each fold, and label their candidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from likeminded.core import progress
from likeminded.core.arrays import take_rows
from likeminded.core.ranker import Ranker, RankerSettings, TrainingLists
from likeminded.core.threads import in_threads, spans
from likeminded.data.fold import Fold
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import Context, Popularity, Request
from likeminded.recommend.pipeline import FEATURES, build_components, candidates_of, features_of
from likeminded.similarity.features import FeatureSet, PairFeatures
from likeminded.similarity.hybrid import Hybrid, HybridScorer

RANKER = RankerSettings(
    trees={
        "lambdarank_truncation_level": 25,
        "num_iterations": 60,
        "learning_rate": 0.04,
        "min_data_in_leaf": 100,
        "feature_fraction": 0.5,
    },
    history_feature="items seen",
    fewest_lists_for_trees=300,
)
_USERS_AT_ONCE = 512
_POPULAR_CANDIDATES = 30


@dataclass(frozen=True)
class TrainingSetBuilder:
    """Turns folds into labelled candidate lists."""

    feature_set: FeatureSet
    tuned: Mapping[str, Mapping[str, float]]
    out_of_fold_models: list[Hybrid]
    """For even and for odd user rows, a pair model that never had those users as targets."""

    def lists(self, fold: Fold) -> list[TrainingLists]:
        all_users, (truth, seen) = fold.user_matrices(), fold.truth()
        popularity = Popularity.count(all_users)
        features = PairFeatures.within(self.feature_set, fold.without_activity(), all_users)
        components, parts = None, []
        for parity, model in enumerate(self.out_of_fold_models):
            context = Context(
                all_users, popularity, features, HybridScorer.from_model(model, self.feature_set), self.tuned
            )
            if components is None:
                components = build_components(context)
            else:
                components = {name: one.with_pair_model(context) for name, one in components.items()}
            places = np.flatnonzero(fold.user_rows % 2 == parity)
            for rows in (places[span] for span in spans(len(places), _USERS_AT_ONCE)):
                request = Request(context, all_users.take(fold.user_rows[rows]))
                item_filter = ItemFilter(popularity.eligible, take_rows(seen, rows))
                candidates = candidates_of(components, request, item_filter, _POPULAR_CANDIDATES)
                findable = item_filter.keep(take_rows(truth, rows))
                parts.append(
                    TrainingLists.label(candidates, findable, partial(features_of, components, request))
                )
        return parts


def fit_item_ranker(
    builder: TrainingSetBuilder, folds: list[Fold], folds_at_once: int, seed: int, threads: int
) -> Ranker:
    by_fold = progress.track(
        "Making training lists", in_threads(builder.lists, folds, folds_at_once), len(folds)
    )
    is_dated = folds[0].whole.events.time is not None
    features = [one for one in FEATURES.values() if is_dated or not one.needs_time]
    return Ranker.fit(chain.from_iterable(by_fold), features, RANKER, seed, threads)
