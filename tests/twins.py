"""Plain twins of the compiled code: sets, dictionaries and loops, straight from the paper's definitions."""

import math
from collections import Counter, defaultdict
from datetime import timedelta

import numpy as np

from likeminded.data.periods import instant


def cosine(a, b):
    norms = math.hypot(*a.values()) * math.hypot(*b.values())
    return sum(weight * b.get(tag, 0) for tag, weight in a.items()) / norms if norms else 0.0


class PlainFeatures:
    """Section 5's features, from the tables alone."""

    def __init__(self, data, periods, profile):
        end = instant(periods.as_of)
        start = end - timedelta(microseconds=periods.window)
        earliest = start - timedelta(microseconds=periods.past)
        tables = data.before(end).tables
        self.profile = profile
        self.tags = self._sets(tables["item_tags"].rows())
        events = tables["events"].select("user_id", "item_id", "time").rows()
        self.recent, self.shares = self._profiles((u, i) for u, i, t in events if t >= start)
        self.past, _ = self._profiles((u, i) for u, i, t in events if earliest <= t < start)
        mutual = [row[:2] for row in tables["friends"].rows()]
        self.friends = self._sets([*mutual, *(row[::-1] for row in mutual), *tables["follows"].rows()])
        self.groups = self._sets(tables["groups"].rows())
        self.messages = defaultdict(list)
        for u, v, time, count in tables["messages"].select("user_id", "other_id", "time", "count").rows():
            if earliest <= time < start:
                self.messages[frozenset((u, v))].append((time.date(), count))
        self.attributes = {row["user_id"]: row for row in tables["users"].to_dicts()}

    @staticmethod
    def _sets(rows):
        sets = defaultdict(set)
        for key, member, *_ in rows:
            sets[key].add(member)
        return sets

    def _profiles(self, views):
        counts = {
            user: Counter(
                items if self.profile == "item" else (tag for item in items for tag in self.tags[item])
            )
            for user, items in self._sets(views).items()
        }
        shares = {tag: n / len(counts) for tag, n in Counter(t for c in counts.values() for t in c).items()}
        if self.profile == "rtp":
            counts = {u: {t: n * math.log2(1 / shares[t]) for t, n in c.items()} for u, c in counts.items()}
        return counts, shares

    def individuality(self, user):
        if user not in self.recent:
            return math.nan
        weights = self.recent[user]
        return sum(w * self.shares[tag] for tag, w in weights.items()) / (math.hypot(*weights.values()) or 1)

    def pair(self, u, v):
        messages = self.messages[frozenset((u, v))]
        return {
            "friendship": v in self.friends[u],
            "common friends": cosine(dict.fromkeys(self.friends[u], 1), dict.fromkeys(self.friends[v], 1)),
            "common groups": len(self.groups[u] & self.groups[v]),
            "message count": sum(count for _, count in messages),
            "messaging days": len({day for day, _ in messages}),
            "past similarity": cosine(self.past.get(u, {}), self.past.get(v, {})),
        }

    def side(self, user, chosen):
        values = []
        for feature in chosen.attributes:
            value = self.attributes.get(user, {}).get(feature.name)
            if feature.categories is not None:
                listed = feature.categories.series.to_list()
                value = listed.index(value) if value in listed else None
            values.append(math.nan if value is None else value)
        return values

    def row(self, u, v, chosen):
        pair = self.pair(u, v)
        return [
            *self.side(u, chosen),
            *self.side(v, chosen),
            self.individuality(v),
            *map(pair.get, chosen.overlaps),
        ]


def plain_leaf(forest, tree, row):
    """Walk down from the root."""
    node = 0 if forest.feature[tree, 0] >= 0 else ~0
    while node >= 0:
        feature = forest.feature[tree, node]
        if math.isnan(row[feature]):
            goes_left = forest.missing_left[tree, node]
        elif forest.category_counts[feature]:
            goes_left = np.unpackbits(forest.categories[tree, node])[int(row[feature])]
        else:
            goes_left = row[feature] <= forest.threshold[tree, node]
        node = (forest.left if goes_left else forest.right)[tree, node]
    return ~node


def plain_raw_score(hybrid, row):
    """The intercept, a weight for each leaf reached, and a term for each original feature."""
    forest, scaling = hybrid.forest, hybrid.scaling
    total = hybrid.intercept
    total += sum(float(forest.leaf_values[t, plain_leaf(forest, t, row)]) for t in range(len(forest)))
    column = 0
    for feature, (value, categories) in enumerate(zip(row, scaling.category_counts, strict=True)):
        if not math.isnan(value) and categories:
            total += hybrid.weights[column + int(value)]
        elif not math.isnan(value):
            held = min(max(value, scaling.low[feature]), scaling.high[feature])
            total += hybrid.weights[column] * (held - scaling.centre[feature]) / scaling.spread[feature]
        column += categories or 1
    return total
