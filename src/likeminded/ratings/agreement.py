"""Whether linked users rate more alike than chance would have it, and which links do.

A factor model finds some sharing in any links, since they give it more room. So links are tested first, on
the ratings alone, and the model may use them only for what passes.

One link's ratings say little about its weight. So the weight starts from how far all links like it agree.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from likeminded.core.arrays import (
    Array,
    Float32,
    Float64,
    Int32,
    Sparse,
    binarize,
    cell_keys,
    cell_rows,
    column_sizes,
    indicator,
    l1_normalize,
    l2_normalize,
    ones,
    row_sizes,
    scaled_columns,
    transposed,
    unit_rows,
    with_values,
)
from likeminded.core.products import matmul, paired_dots, row_dots, values_at
from likeminded.ratings.raters import Raters
from likeminded.ratings.residuals import Residuals


@dataclass(frozen=True)
class AgreementSettings:
    least_z: float = 2.5
    """Standard errors beyond chance. Shuffled links pass a test about once in 160 fits."""

    least_slope_z: float = 2.0
    most_links: int = 300_000
    most_shuffles: int = 30
    half_weight: int = 10
    """A pair with so many items in common counts half as much as one with very many."""

    tag_dimensions: int = 64
    shuffle_rounds: int = 6


SETTINGS = AgreementSettings()
NO_SHARING = "links show no shared taste beyond chance"


@dataclass(frozen=True)
class Agreement:
    """What the links show. The first two are in standard errors beyond shuffled links."""

    taste: float  # Linked users like and dislike the same items.
    generosity: float  # They are as harsh or as kind as each other.
    priors: Float32  # For each link, by follower and then followee: its expected a, which is 1 on average.

    @classmethod
    def measure(cls, all_users: Raters, tags: Sparse, rng: Generator) -> Self:
        """`tags` is (items, tags)."""
        links = all_users.followees
        if not links.nnz:
            return cls(0.0, 0.0, ones(0))
        residuals, counts = Residuals.fit(all_users.ratings), row_sizes(all_users.ratings)
        places, followers, followees = _distinct_pairs(links, counts, rng)
        generosity = _correlation_z(residuals.generosity[followers], residuals.generosity[followees])
        products, weights = pair_agreements(residuals.cells, followers, followees)
        excess = products - max(_by_chance(residuals.cells, followers, followees, rng), 0)
        taste, priors = _z(excess * weights), np.ones(links.nnz, np.float32)
        if taste > SETTINGS.least_z:
            features = _link_features(all_users, tags, rng)
            slopes = _slopes(features[places], excess, weights, _pulls(links)[places])
            priors = np.maximum(1 + features @ slopes.astype(np.float32), 0)
        return cls(taste, generosity, priors)

    @property
    def tests(self) -> dict[str, float]:
        return {"taste": round(self.taste, 2), "generosity": round(self.generosity, 2)}

    @property
    def shares_taste(self) -> bool:
        return self.taste > SETTINGS.least_z

    @property
    def shares_generosity(self) -> bool:
        return self.generosity > SETTINGS.least_z


def shuffled(links: Sparse, rng: Generator) -> Sparse:
    """Random links in which each user has as many followees and followers as before.

    Self-links and repeats are dealt again, together with as many other links. The few that remain are lost.
    """
    followers, followees = cell_rows(links), rng.permutation(links.indices)
    for _ in range(SETTINGS.shuffle_rounds):
        is_repeat = np.ones(len(followers), bool)
        is_repeat[np.unique(cell_keys(followers, followees), return_index=True)[1]] = False
        if not len(wrong := np.flatnonzero(is_repeat | (followers == followees))):
            break
        dealt = np.union1d(wrong, rng.integers(len(followers), size=len(wrong)))
        followees[dealt] = rng.permutation(followees[dealt])
    is_link = followers != followees
    return indicator(followers[is_link], followees[is_link], links.shape)


def pair_agreements(residuals: Sparse, users: Int32, others: Int32) -> tuple[Float64, Float64]:
    """Each pair's mean product of residuals, beyond that of any two raters of the same items; its weight."""
    raters = column_sizes(residuals).astype(np.float64)
    squares = np.bincount(residuals.indices, np.square(residuals.data), len(raters))
    # An item's residuals add up to zero, so any two of them are a little opposed. Just two say nothing.
    opposed, rated = squares / np.maximum(raters * (raters - 1), 1), binarize(residuals)
    products = paired_dots(residuals, residuals, users, others).astype(np.float64)
    products += paired_dots(scaled_columns(rated, opposed.astype(np.float32)), rated, users, others)
    common = paired_dots(
        with_values(rated, (raters > 2).astype(np.float32)[rated.indices]), rated, users, others
    )
    return products / np.maximum(common, 1), common / (common + np.float64(SETTINGS.half_weight))


def _distinct_pairs(links: Sparse, counts: Array, rng: Generator) -> tuple[Array, Int32, Int32]:
    """Some links between two raters, as their places, followers and followees. Mutual ones count once."""
    followers, followees = cell_rows(links), links.indices
    is_first = (followers < followees) | (values_at(transposed(links), links) == 0)
    places = np.flatnonzero(is_first & (counts[followers] > 0) & (counts[followees] > 0))
    places = np.sort(rng.choice(places, min(len(places), SETTINGS.most_links), replace=False))
    return places, followers[places], followees[places]


def _by_chance(residuals: Sparse, followers: Int32, followees: Int32, rng: Generator) -> float:
    """The mean agreement of these users when paired at random: the well linked may be alike as such."""
    repeats = min(SETTINGS.most_links // max(len(followers), 1), SETTINGS.most_shuffles)
    users, others = followers.repeat(repeats), rng.permutation(followees.repeat(repeats))
    products, weights = pair_agreements(residuals, users[users != others], others[users != others])
    return float(np.sum(products * weights) / (weights.sum() or 1))


def _z(parts: Array) -> float:
    """A sum of independent parts, in standard errors from zero."""
    return float(parts.sum() / max(np.sqrt(np.square(parts).sum()), 1e-4))


def _correlation_z(one: Float64, other: Float64) -> float:
    """Over links, the product of the two means is exactly what shuffled links would give."""
    return _z((one - one.mean()) * (other - other.mean())) if len(one) else 0.0


def _link_features(all_users: Raters, tags: Sparse, rng: Generator) -> Float32:
    """(links, 2), standardised: how like-minded the two users are, by their items and by their tags.

    Neither looks at a rating's value, which the model goes on to fit.
    """
    links, seen = all_users.followees, all_users.seen
    pairs = cell_rows(links), links.indices
    rarity = np.log((1 + len(all_users)) / (1 + column_sizes(seen))).astype(np.float32)
    items = l2_normalize(scaled_columns(seen, rarity))
    # A random projection keeps cosines, in a size that does not grow with the tags.
    directions = rng.standard_normal((tags.shape[1], SETTINGS.tag_dimensions), np.float32)
    topics = unit_rows(matmul(seen, matmul(l2_normalize(tags), directions)))
    columns = np.sqrt(paired_dots(items, items, *pairs)), row_dots(topics, topics, *pairs)
    return np.column_stack([(one - one.mean()) / max(one.std(), 1e-3) for one in columns])


def _pulls(links: Sparse) -> Float32:
    """For each link, 1 / the follower's followees, plus the same for any link back."""
    shares = l1_normalize(links)
    return np.asarray(shares.data + values_at(transposed(shares), links))


def _slopes(features: Float32, agreements: Float64, weights: Float64, pulls: Float32) -> Float64:
    """By what share a link's agreement rises with each feature. A slope that chance could give is 0."""
    roots = np.sqrt(weights)
    # Someone who follows many may take less from each. That is in w already, and no part of a.
    shapes = np.column_stack([np.ones(len(weights)), pulls]) * roots[:, None]
    usual = shapes @ np.linalg.lstsq(shapes, agreements * roots)[0]
    design = np.column_stack([features * usual[:, None], shapes])
    solver = np.linalg.pinv(design, rcond=1e-6)
    coefficients = solver @ (agreements * roots)
    variances = np.square(solver * (agreements * roots - design @ coefficients)).sum(axis=1)
    count = features.shape[1]
    slopes, variances = coefficients[:count], variances[:count]
    noise = variances / np.maximum(slopes**2, 1e-12)  # The share of a slope's square that chance gives.
    return np.where(noise < SETTINGS.least_slope_z**-2, slopes * (1 - noise), 0)
