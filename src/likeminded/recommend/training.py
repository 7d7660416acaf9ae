"""Training the item rankers: build the components within each fold, and label their candidates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from likeminded.core import progress
from likeminded.core.arrays import Array, take_rows
from likeminded.core.ranker import Ranker, RankerSettings, TrainingLists
from likeminded.core.threads import in_threads, spans
from likeminded.data.event_folds import EventFold, Questions
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import Context, Popularity, Request
from likeminded.recommend.pipeline import (
    FEATURES,
    candidates_of,
    features_of,
    offered_items,
    with_components,
)
from likeminded.similarity.features import FeatureSet, PairFeatures
from likeminded.similarity.hybrid import Hybrid, HybridScorer

RANKER = RankerSettings(
    trees={
        "lambdarank_truncation_level": 25,
        "num_iterations": 60,
        "learning_rate": 0.1,
        "extra_trees": True,
        "min_data_in_leaf": 100,
        "feature_fraction": 0.5,
        "max_bin": 63,
        "bin_construct_sample_cnt": 30_000,
    },
    history_feature="items seen",
    fewest_lists_for_trees=300,
    head=50,
    penalty=0.005,
)
_USERS_AT_ONCE = 512
_FEWEST_CANDIDATES = 60


class Labelled(NamedTuple):
    lists: TrainingLists
    kind: str  # Of the request.


@dataclass(frozen=True)
class TrainingSetBuilder:
    """Turns folds into labelled candidate lists."""

    feature_set: FeatureSet
    tuned: Mapping[str, Mapping[str, float]]
    out_of_fold_models: list[Hybrid]
    """For even and for odd user rows, a pair model that never had those users as targets."""

    def lists(self, event_fold: EventFold) -> list[Labelled]:
        fold = event_fold.fold
        all_users = fold.user_matrices()
        features = PairFeatures.within(self.feature_set, event_fold.catalogue(), all_users)
        even, odd = (HybridScorer.from_model(model, self.feature_set) for model in self.out_of_fold_models)
        context = Context(all_users, fold.periods, Popularity.count(all_users), features, even, self.tuned)
        context = with_components(context)
        other = replace(context, pair_model=odd)
        other = replace(
            other, built={name: one.with_pair_model(other) for name, one in context.built.items()}
        )
        return [
            part
            for questions in event_fold.questions(all_users)
            for parity, one in enumerate([context, other])
            for part in _labelled(one, questions, np.flatnonzero(questions.users.user_rows % 2 == parity))
        ]


def fit_item_rankers(
    builder: TrainingSetBuilder, folds: list[EventFold], folds_at_once: int, seed: int, threads: int
) -> dict[str, Ranker]:
    by_fold = progress.track(
        "Making training lists", in_threads(builder.lists, folds, folds_at_once), len(folds)
    )
    parts = list(chain.from_iterable(by_fold))

    def fit(kind: str) -> Ranker:
        """A kind of user with few lists of their own also learns from some of the others'."""
        own, others = (
            [part.lists for part in parts if (part.kind == kind) == is_own] for is_own in (True, False)
        )
        count = sum(len(lists.sizes) for lists in own)
        is_needed = kind != "in visit" or any(one.fold.whole.events.time is not None for one in folds)
        while is_needed and others and count < RANKER.fewest_lists_for_trees:
            own.append(others.pop(0))
            count += len(own[-1].sizes)
        return Ranker.fit(own, list(FEATURES.values()), RANKER, seed, threads)

    return {kind: fit(kind) for kind in ("cold", "warm", "in visit")}


def _labelled(context: Context, questions: Questions, places: Array) -> Iterator[Labelled]:
    """The lists of the users at these places in `questions`."""
    item_filter = ItemFilter(offered_items(context) & questions.among, questions.excluded)
    for span in spans(len(places), _USERS_AT_ONCE):
        for rows, request in Request.split(context, questions.users.take(places[span])):
            own = item_filter.for_rows(places[span][rows])
            candidates = candidates_of(request, own, _FEWEST_CANDIDATES)
            findable = own.keep(take_rows(questions.truth, places[span][rows]))
            lists = TrainingLists.label(candidates, findable, partial(features_of, request))
            yield Labelled(lists, request.kind)
