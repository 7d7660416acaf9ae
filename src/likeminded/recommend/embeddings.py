"""Low-rank scores: an item's embedding times the user's own, or the one that their neighbourhood predicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from likeminded.core.arrays import (
    Array,
    Float32,
    Int32,
    Sparse,
    binarize,
    canonical,
    l2_normalize,
    places_of,
    within,
    without_noise,
)
from likeminded.core.products import all_dots, cell_dots, matmul, truncated_svd
from likeminded.core.ranker import Feature
from likeminded.core.threads import cached
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import Component, Context, Request, best_of_head, one_item
from likeminded.similarity.embeddings import EmbeddingPredictor, choose_penalties
from likeminded.similarity.reasons import attribute_text, shared_tags, tag_names


@dataclass(frozen=True)
class EmbeddingSettings:
    dimensions: int = 64
    bands: tuple[tuple[str, int, int], ...] = (("broad", 0, 8), ("finer", 8, 24), ("finest", 24, 64))
    """Finer directions of taste are predicted less reliably, so the ranker weighs each band for itself."""


SETTINGS = EmbeddingSettings()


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
        Feature("own taste", "own history", contrast=True),
        Feature("own broad taste", "own history", contrast=True),
        Feature("own tags", "own tags", prior=0.1, needs_support=False),
    )

    item_vectors: Float32  # (items, dimensions)
    importance: Float32  # (dimensions,) Each singular value, over the first.
    predictor: EmbeddingPredictor  # Of users' embeddings in the same space.
    tag_vectors: Float32  # (items, dimensions of profiles)
    head_items: Int32  # Candidates come from these.

    @classmethod
    def tune(cls, context: Context) -> dict[str, float]:
        """The penalties of the ridge that predicts a user's embedding, chosen on held-out users."""
        profiles, history = context.profile_embeddings, context.eligible_history
        vectors = matmul(history, truncated_svd([history], SETTINGS.dimensions)[0])
        graph = profiles.graph
        return choose_penalties(graph.blocks(context.all_users), graph.steps, vectors, profiles.shrinkage)

    @classmethod
    def build(cls, context: Context) -> Self:
        profiles, history = context.profile_embeddings, context.eligible_history
        penalties = context.tuned[cls.NAME]
        item_vectors, singular_values = truncated_svd([history], SETTINGS.dimensions)
        user_vectors, each_item = matmul(history, item_vectors), canonical(sp.eye_array(history.shape[1]))
        return cls(
            item_vectors=item_vectors,
            importance=singular_values / max(singular_values[0], np.float32(1e-30)),
            predictor=EmbeddingPredictor.fit(user_vectors, context.all_users, profiles.graph, penalties),
            tag_vectors=profiles.embed(context.pair_features.population.recent.units(each_item)),
            head_items=context.head_items,
        )

    def candidates(self, request: Request, item_filter: ItemFilter, k: int) -> Iterator[Sparse]:
        scores = all_dots(request.once(self._predicted) + self.predictor.mean, self._head_vectors)
        yield best_of_head(scores, self.head_items, self._head_places, item_filter)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        neighbourhood, history, centred = (
            request.neighbourhood,
            binarize(request.last_items),
            request.once(self._predicted),
        )
        own, dimensions = matmul(l2_normalize(history), self.item_vectors), np.arange(centred.shape[1])
        vectors = {
            "predicted taste": centred + self.predictor.mean,
            **{
                f"{band} predicted taste": centred * ((dimensions >= start) & (dimensions < stop))
                for band, start, stop in SETTINGS.bands
            },
            "groups": self.predictor.block_mean(neighbourhood.blocks, "groups"),
            "segments": self.predictor.block_mean(neighbourhood.blocks, "segments"),
            "own taste": own,
            "own broad taste": own * self.importance,
        }
        own_profile = neighbourhood.embeddings.embed(
            request.context.pair_features.population.recent.units(history)
        )
        profiles = {"own tags": own_profile, "circle's tags": neighbourhood.predicted}
        values: dict[str, Array] = {}
        for left, right in (vectors, self.item_vectors), (profiles, self.tag_vectors):
            values.update(
                zip(left, without_noise(cell_dots(list(left.values()), right, candidates)), strict=True)
            )
        return values

    def details(self, request: Request, item_row: int) -> dict[str, str]:
        user, neighbourhood, features = request.users, request.neighbourhood, request.context.pair_features
        profiler, profile = features.population.recent, features.chosen.profile
        names, tags = (
            tag_names(features.evidence, profile),
            profiler.units(one_item(item_row, user.seen.shape[1])),
        )
        described = zip(features.evidence.attributes, user.attributes[0], strict=True)
        details = {
            "attributes": ", ".join(
                f"{one.name} {attribute_text(one, x)}" for one, x in described if not np.isnan(x)
            ),
            "predicted taste": "the taste of users in general",
        }
        if any(block.nnz for block in neighbourhood.blocks.values()):
            liked = shared_tags(neighbourhood.embeddings.directions @ neighbourhood.predicted[0], tags, names)
            details["predicted taste"] = "from links, groups and attributes" + (
                liked and f", leaning to {liked}"
            )
        if user.seen.nnz and profile != "item":
            own = shared_tags(profiler.units(user.seen).toarray()[0], tags, names)
            details["own tags"] = f"shares {own or 'no tag'} with what they watched"
        return details

    def fits(self, users: int, items: int) -> bool:
        return len(self.item_vectors) == len(self.tag_vectors) == items and within(self.head_items, items)

    def _predicted(self, request: Request) -> Float32:
        """(users, dimensions): the centred embedding that links, groups and attributes predict."""
        return self.predictor.predict(request.neighbourhood.blocks)

    @cached
    def _head_vectors(self) -> Float32:
        return np.ascontiguousarray(self.item_vectors[self.head_items].T)

    @cached
    def _head_places(self) -> Int32:
        return places_of(self.head_items, len(self.item_vectors))
