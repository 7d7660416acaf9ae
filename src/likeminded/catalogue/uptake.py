"""Learning who takes an item up: a conditional logit of the users who did, against users drawn at random.

It is fitted in a fold of its own, since the rankers' folds choose their users by what they went on to do.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logsumexp

from likeminded.catalogue.affinity import FEATURES, OF_PAIRS, Affinities
from likeminded.catalogue.components import BUT_ORDER, with_item_components
from likeminded.core.arrays import (
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Sparse,
    cell_rows,
    row_sizes,
    take_rows,
    transposed,
    with_values,
)
from likeminded.core.ranking import largest
from likeminded.core.threads import spans
from likeminded.data.evidence import CodedTable
from likeminded.data.fold import Fold
from likeminded.recommend.context import Context, Popularity
from likeminded.similarity.graph import SocialGraph


@dataclass(frozen=True)
class UptakeSettings:
    hidden_share: float = 0.2
    """Of all events: the latest, or without times those of so many of each user's items."""

    new_share: float = 0.1
    """The items, and the users, that lose every event."""

    most_events: int = 1_000_000
    """Of larger data, the fold keeps only some users' events."""

    items: int = 2000
    items_at_once: int = 32
    takers: int = 20
    """At most, for each item."""

    others: int = 200
    prior_examples: float = 30.0
    prior_users: float = 5.0
    """What the prior weights are worth: those of pairs, and those of the user alone."""


SETTINGS = UptakeSettings()
PRIOR = np.array([list(FEATURES.values())] * 2)
"""Where the weights start, and stay if there is little to learn from."""

_NO_HISTORY = list(FEATURES).index("no history")


@dataclass(frozen=True)
class Examples:
    """For some items, the features of users who took each up, and of users at random."""

    known: Float32  # (items,) See `AskedItems`.
    others: Float32  # (items, users, features)
    is_open: Array  # (items, users) False for those who had seen it before.
    takers: Float32  # (examples, features)
    owners: Array  # (examples,) The place of each one's item.
    users: Int32  # (examples,) The place of each one's user.


def learn_weights(context: Context) -> Float32:
    """(2, `FEATURES`): the weights in the log of a user's chance, for a new item and for a well-known one."""
    rng = np.random.default_rng(0)
    fold = _fold(context, rng)
    takers, had = (transposed(one) for one in fold.truth())
    if not takers.nnz:
        return PRIOR.astype(np.float32)
    users = fold.user_matrices(context.all_users)
    within = replace(
        context,
        evidence=fold.without_activity(),
        all_users=users,
        periods=fold.periods,
        popularity=Popularity.count(users),
        graph=SocialGraph.build(context.evidence, users),
        built={},
    )
    affinities = Affinities.build(with_item_components(within, BUT_ORDER))
    weights = _fit(_examples(affinities, fold.user_rows, takers, had, rng))
    # Most who have no history in the fold had it hidden, or are in the data because of a later event. This
    # weight keeps that from bending the others, and says nothing of the users who have none today.
    weights[:, _NO_HISTORY] = 0
    return weights.astype(np.float32)


def _fold(context: Context, rng: Generator) -> Fold:
    evidence, clock, events = context.evidence, context.all_users.clock, context.evidence.events
    in_sample = rng.random(len(evidence.users)) * len(events.left) < SETTINGS.most_events
    keeps_events = in_sample & (rng.random(len(in_sample)) >= SETTINGS.new_share)
    is_new = rng.random(len(evidence.items)) < SETTINGS.new_share
    fold = Fold(evidence, context.periods, np.flatnonzero(in_sample).astype(np.int32))
    if (cut := int(np.quantile(clock, 1 - SETTINGS.hidden_share, method="nearest"))) > clock[0]:
        fold, later = replace(fold, cut=cut), np.asarray(events.time) >= cut
    else:
        later = in_sample[events.left] & evidence.makes_seen()
        later[later] = _share_of_each(events.where(later), rng)
    hidden = later | is_new[events.right] | ~keeps_events[events.left]
    return replace(fold, hidden={"events": hidden}, positives={"events": later})


def _share_of_each(events: CodedTable, rng: Generator) -> Bool:
    """Mark the events of the same share of each user's items.

    With a draw for each item, a short history would give away that much of it was hidden.
    """
    owners = events.left[events.lasts()]
    is_hidden = np.zeros(len(owners), bool)
    is_hidden[np.argsort(owners + rng.random(len(owners)))[:: round(1 / SETTINGS.hidden_share)]] = True
    return np.asarray(is_hidden[events.pair_numbers()])


def _examples(
    affinities: Affinities, user_rows: Int32, takers: Sparse, had: Sparse, rng: Generator
) -> Examples:
    """Draw items, popular ones more often. `takers` and `had` are (items, places in `user_rows`)."""
    able = np.flatnonzero(row_sizes(takers))
    lots = rng.exponential(size=len(able)) / np.sqrt(row_sizes(takers)[able])
    items, parts = able[np.argsort(lots)[: SETTINGS.items]].astype(np.int32), []
    for span in spans(len(items), SETTINGS.items_at_once):
        some, asked = take_rows(takers, items[span]), affinities.asked(items[span])
        some = largest(with_values(some, 1 + rng.random(some.nnz)), SETTINGS.takers)
        others, owners = rng.integers(len(user_rows), size=SETTINGS.others), cell_rows(some)
        features = affinities.features(asked, user_rows[np.r_[others, some.indices]])
        values = np.stack(np.broadcast_arrays(*features), axis=-1)
        is_open = take_rows(had, items[span])[:, others].toarray() == 0
        of_takers = values[owners, len(others) + np.arange(some.nnz)]
        of_others = values[:, : len(others)]
        parts.append((asked.known, of_others, is_open, of_takers, span.start + owners, some.indices))
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _prior_strengths(examples: Examples) -> Float64:
    """A user's examples all share the features of the user alone, so a binge must not count as many users."""
    counts = np.bincount(examples.users)
    strengths = np.full(len(FEATURES), SETTINGS.prior_users * (counts @ counts) / counts.sum())
    strengths[: len(OF_PAIRS)], strengths[_NO_HISTORY] = SETTINGS.prior_examples, 0.1
    return strengths


def _fit(examples: Examples) -> Float64:
    """Each taker is to be told from the other users of their item, by a softmax."""
    from scipy.optimize import minimize

    owners, shares = examples.owners, np.column_stack([1 - examples.known, examples.known]).astype(float)
    others, takers = examples.others.astype(float), examples.takers.astype(float)
    spreads = np.maximum(np.sqrt(np.mean(others.var(axis=1), axis=0)), 0.05)
    others, takers, prior = others / spreads, takers / spreads, (PRIOR * spreads).ravel()
    strengths = np.tile(_prior_strengths(examples), len(PRIOR))

    def softmax(flat: Float64) -> tuple[Float64, ...]:
        """Each taker's log-odds of losing to the others, their slopes, and the others' chances and means."""
        weights = shares @ flat.reshape(PRIOR.shape)
        logits = np.where(examples.is_open, (others @ weights[:, :, None])[:, :, 0], -1e9)
        totals = logsumexp(logits, axis=1)
        chances = np.exp(logits - totals[:, None])
        means = (chances[:, None] @ others)[:, 0]
        slopes = (shares[owners, :, None] * (means[owners] - takers)[:, None]).reshape(len(owners), -1)
        return totals[owners] - (takers * weights[owners]).sum(axis=1), slopes, chances, means

    def loss(flat: Float64) -> tuple[float, Float64]:
        (gaps, slopes, _, _), pull = softmax(flat), strengths * (flat - prior)
        return np.logaddexp(0, gaps).sum() + pull @ (flat - prior) / 2, expit(gaps) @ slopes + pull

    def curvature(flat: Float64) -> Float64:
        gaps, slopes, chances, means = softmax(flat)
        spread = others.swapaxes(1, 2) @ (others * chances[:, :, None]) - means[:, :, None] * means[:, None]
        by_item = np.bincount(owners, expit(gaps))[:, None, None] * shares[:, :, None] * shares[:, None]
        within = np.tensordot(by_item, spread, (0, 0)).swapaxes(1, 2).reshape(prior.size, -1)
        between = (slopes.T * (expit(gaps) * expit(-gaps))) @ slopes
        return np.asarray(within + between + np.diag(strengths))

    found = minimize(loss, prior, jac=True, hess=curvature, method="trust-exact", options={"gtol": 0.01})
    return np.asarray(found.x.reshape(PRIOR.shape) / spreads)
