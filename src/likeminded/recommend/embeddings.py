"""Low-rank scores: an item's embedding times the user's own, or the one that their neighbourhood predicts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import scipy.sparse as sp

from likeminded.core.arrays import (
    Array,
    Float32,
    Sparse,
    binarize,
    canonical,
    column_sizes,
    l2_normalize,
    within,
    without_noise,
)
from likeminded.core.products import cell_dots, matmul
from likeminded.core.ranker import Feature
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import Component, Context, Request, Shortlist, one_item
from likeminded.similarity.embeddings import EmbeddingPredictor, choose_penalties
from likeminded.similarity.reasons import attribute_text, shared_tags, tag_names


@dataclass(frozen=True)
class EmbeddingSettings:
    bands: tuple[tuple[str, int, int], ...] = (("broad", 0, 8), ("finer", 8, 24), ("finest", 24, 64))
    """Finer directions of taste are predicted less reliably, so the ranker weighs each band for itself."""

    shortlist: int = 2000
    candidates: int = 60


SETTINGS = EmbeddingSettings()
_own = partial(Feature, reason="own history", monotone=False, needs_support=False)


@dataclass(frozen=True)
class ItemEmbeddings(Component):
    """A truncated SVD of the histories, and each item's tags in the space of users' profiles."""

    NAME = "embeddings"
    FEATURES = (
        Feature("groups", "groups"),
        Feature("segments", "attributes"),
        Feature("predicted taste", "predicted taste"),
        *(Feature(f"{band} predicted taste", "predicted taste") for band, _, _ in SETTINGS.bands),
        Feature("circle's tags", "predicted taste"),
        _own("own taste"),
        _own("own broad taste"),
    )

    item_vectors: Float32  # (items, dimensions)
    importance: Float32  # (dimensions,) Each singular value, over the first.
    predictor: EmbeddingPredictor  # Of users' embeddings in the same space.
    tag_vectors: Float32  # (items, dimensions of profiles)
    shortlist: Shortlist  # The most seen items.

    @classmethod
    def tune(cls, context: Context) -> dict[str, float]:
        """The penalties of the ridge that predicts a user's embedding, chosen on held-out users."""
        profiles, vectors = context.profile_embeddings, matmul(context.eligible_history, context.item_svd[0])
        graph = profiles.graph
        return choose_penalties(graph.blocks(context.all_users), graph.steps, vectors, profiles.shrinkage)

    @classmethod
    def build(cls, context: Context) -> Self:
        profiles, history, (item_vectors, singular_values) = (
            context.profile_embeddings,
            context.eligible_history,
            context.item_svd,
        )
        user_vectors, each_item = matmul(history, item_vectors), canonical(sp.eye_array(history.shape[1]))
        viewers = column_sizes(history)
        head = np.argsort(-viewers, kind="stable")[: min(SETTINGS.shortlist, np.count_nonzero(viewers))]
        return cls(
            item_vectors=item_vectors,
            importance=singular_values / max(singular_values[0], np.float32(1e-30)),
            predictor=EmbeddingPredictor.fit(
                user_vectors, context.all_users, profiles.graph, context.tuned[cls.NAME]
            ),
            tag_vectors=profiles.embed(context.pair_features.population.recent.units(each_item)),
            shortlist=Shortlist.build(head, item_vectors),
        )

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Sparse]:
        if request.is_cold:
            yield self.shortlist.best(request.once(self.predicted), item_filter, SETTINGS.candidates)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        neighbourhood, own, predicted = (
            request.neighbourhood,
            request.once(self.own),
            request.once(self.predicted),
        )
        centred, dimensions = predicted - self.predictor.mean, np.arange(own.shape[1])
        vectors = {
            "predicted taste": predicted,
            **{
                f"{band} predicted taste": centred * ((dimensions >= start) & (dimensions < stop))
                for band, start, stop in SETTINGS.bands
            },
            "groups": self.predictor.block_mean(neighbourhood.blocks, "groups"),
            "segments": self.predictor.block_mean(neighbourhood.blocks, "segments"),
            "own taste": own,
            "own broad taste": own * self.importance,
        }
        values: dict[str, Array] = {}
        for left, right in (
            (vectors, self.item_vectors),
            ({"circle's tags": neighbourhood.predicted}, self.tag_vectors),
        ):
            if left := {name: one for name, one in left.items() if one.any()}:
                values.update(
                    zip(left, without_noise(cell_dots(list(left.values()), right, candidates)), strict=True)
                )
        for name in values.keys() & {"own taste", "own broad taste"}:
            values[name] *= request.context.well_known[candidates.indices]
        return values

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        user, neighbourhood, features = request.users, request.neighbourhood, request.context.pair_features
        names = tag_names(features.evidence, features.chosen.profile)
        tags = features.population.recent.units(one_item(item_row, user.seen.shape[1]))
        described = zip(features.evidence.attributes, user.attributes[0], strict=True)
        suits = parts.get("predicted taste", 0) > 0
        details = {
            "attributes": ", ".join(
                f"{one.name} {attribute_text(one, x)}" for one, x in described if not np.isnan(x)
            ),
            "predicted taste": f"it {'suits' if suits else 'is outside'} the taste of users in general",
        }
        if any(block.nnz for block in neighbourhood.blocks.values()):
            liked = shared_tags(neighbourhood.embeddings.directions @ neighbourhood.predicted[0], tags, names)
            leaning = f", leaning to {liked}" if liked and suits else ""
            details["predicted taste"] = f"from links, groups and attributes{leaning}"
        return details

    def fits(self, users: int, items: int) -> bool:
        return len(self.item_vectors) == len(self.tag_vectors) == items and within(
            self.shortlist.items, items
        )

    def own(self, request: Request) -> Float32:
        """(users, dimensions): the embedding of their history, as a row of length 1."""
        return matmul(l2_normalize(binarize(request.last_items)), self.item_vectors)

    def predicted(self, request: Request) -> Float32:
        """(users, dimensions): the embedding that links, groups and attributes predict."""
        return self.predictor.predict(request.neighbourhood.blocks) + self.predictor.mean
