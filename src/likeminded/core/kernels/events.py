"""Kernels over events that are sorted by user, item and time. A pair is one user's events with one item."""

import math

import numpy as np

from likeminded.core.arrays import Bool, Float32, Float64, Int32, Int64, UInt8
from likeminded.core.kernels import kernel

NEVER = np.iinfo(np.int64).min
"""The time of an event that did not happen."""


@kernel
def mark_overruled(
    users: Int32, items: Int32, times: Int64, likes: Bool, dislikes: Bool, rated: Bool, out: Bool
) -> None:
    """Mark the dislikes that a later like overturns, and the other events of a pair whose dislike stands.

    Only a rated like overturns a rated dislike. `out` starts as all False.
    """
    end = 0
    for event in range(len(users)):
        if not dislikes[event] or event < end:
            continue
        first, end = event, event + 1
        while first > 0 and users[first - 1] == users[event] and items[first - 1] == items[event]:
            first -= 1
        while end < len(users) and users[end] == users[event] and items[end] == items[event]:
            end += 1
        liked, praised = NEVER, NEVER
        for one in range(first, end):
            if likes[one]:
                liked = times[one]
                if rated[one]:
                    praised = times[one]
        stands = False
        for one in range(event, end):
            if dislikes[one] and times[one] >= (praised if rated[one] else liked):
                stands = True
        for one in range(first, end):
            out[one] = dislikes[one] != stands


@kernel
def mark_lasts(users: Int32, items: Int32, marks: UInt8, starts: Int32) -> None:
    """Leave each bit of `marks` only on the last event of its pair that has it, and count what is left.

    `starts` is (bits, users + 1), and `starts[bit, user + 1]` gains that user's count.
    """
    user, item, found = -1, -1, 0
    for event in range(len(users) - 1, -1, -1):
        found *= (users[event] == user) & (items[event] == item)
        user, item, mark = users[event], items[event], marks[event] & ~found
        found |= mark
        marks[event] = mark
        for bit in range(len(starts)):
            starts[bit, user + 1] += mark >> bit & 1


@kernel
def fill_strengths(
    starts: Int64, lasts: Int64, liked: Bool, amounts: Float64, ratings: Float64, effect: float, out: Float32
) -> None:
    """Each pair's strength: the square of its log amount over its user's mean one, times exp(effect * z).

    z is the z-score of its latest rating among the user's, within 3, and 0 without one. Only `liked` events
    count. `lasts` has the last of those in each pair, and `starts` each user's first place in `lasts`.
    """
    logs, above, event = np.empty(len(lasts)), np.empty(len(lasts)), 0
    for user in range(len(starts) - 1):
        first, end = starts[user], starts[user + 1]
        log_sum, rating_sum, rated = 0.0, 0.0, 0
        for pair in range(first, end):
            amount, rating = 0.0, math.nan
            while event <= lasts[pair]:
                if liked[event]:
                    amount += amounts[event]
                    rating = rating if math.isnan(ratings[event]) else ratings[event]
                event += 1
            logs[pair], above[pair] = 1 + math.log1p(amount), rating
            log_sum += logs[pair]
            rating_sum += 0.0 if math.isnan(rating) else rating
            rated += not math.isnan(rating)
        squares = 0.0
        for pair in range(first, end):
            # Rounded, or equal ratings could differ from their mean by a whole standard deviation.
            off = 0.0 if math.isnan(above[pair]) else np.rint((above[pair] - rating_sum / rated) * 1e9) / 1e9
            above[pair] = off
            squares += off * off
        for pair in range(first, end):
            ratio, factor = logs[pair] / (log_sum / (end - first)), 1.0
            if above[pair] != 0:
                z = above[pair] / math.sqrt(squares / rated)
                factor = math.exp(effect * (-3.0 if z < -3 else 3.0 if z > 3 else z))
            out[pair] = ratio * ratio * factor


@kernel
def fill_steps(users: Int32, times: Int64, order: Int64, counts: Int32, out: Float32) -> None:
    """Each pair's rank among its user's, from 1 for the latest. Those of one instant share their mean rank.

    `order` sorts the pairs by time, and `times` are in that order. `counts` has a 0 for each user.
    """
    end = len(order)
    while end > 0:
        first = end - 1
        while first > 0 and times[first - 1] == times[first]:
            first -= 1
        for place in range(first, end):
            out[order[place]] = counts[users[order[place]]]
        for place in range(first, end):
            counts[users[order[place]]] += 1
        for place in range(first, end):
            out[order[place]] = (out[order[place]] + counts[users[order[place]]] + 1) / 2
        end = first
