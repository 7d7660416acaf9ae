"""Sections 3 and 4 against loops over the tables. With so few users, every pair is looked at."""

from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from fixtures import changed
from studies.cohorts import analysed, cohort_of
from twins import PlainFeatures, cosine

import likeminded as lm
from likeminded.data.periods import DAY, Periods
from likeminded.studies.cohort import breadth


@pytest.fixture(scope="module")
def cohort(community):
    return cohort_of(community, window=4)


@pytest.fixture(scope="module")
def found(cohort):
    return analysed(cohort)


@pytest.fixture(scope="module", params=["ptp", "rtp"])
def plain(request, community, cohort):
    plain = PlainFeatures(community, cohort.periods, request.param)
    plain.pairs = {(u, v): cosine(plain.recent[u], plain.recent[v]) for u, v in combinations(plain.recent, 2)}
    return plain


def check(row, plain, condition):
    pairs = {pair: value for pair, value in plain.pairs.items() if condition(*pair)}
    expected = len({user for pair in pairs for user in pair}), len(pairs), np.mean(list(pairs.values()))
    assert row.filter(profile=plain.profile).select("users", "pairs", "value").row() == pytest.approx(
        expected, rel=1e-4
    )


def friends(plain, u, v):
    return v in plain.friends[u] or u in plain.friends[v]


def test_tags_per_user_and_by_rank(found, plain):
    sizes = [len(tags) for tags in plain.recent.values()]
    band, share = found["tags_per_user"].select("band", "value").row(1)
    low, high = map(int, band.split("–"))
    assert share == pytest.approx(np.mean([low <= size <= high for size in sizes]))
    shares = sorted(plain.shares.values(), reverse=True)
    ranks = found["tag_popularity"]
    assert ranks["value"].to_list() == pytest.approx([shares[rank - 1] for rank in ranks["rank"]])


def test_attributes(found, plain):
    def values(name, *users):
        return {plain.attributes[user][name] for user in users}

    sizes = Counter(plain.attributes[user]["location"] for user in plain.recent)
    named = {town for town, size in sizes.items() if town and size >= 10}
    cells, gaps = found["attribute_pairs"], found["attribute_gaps"]
    check(cells.filter(first="female", second="female"), plain, lambda *p: values("gender", *p) == {"female"})
    mixed = cells.filter(first="male", second="female")
    mixed = mixed if mixed.height else cells.filter(first="female", second="male")
    check(mixed, plain, lambda *pair: values("gender", *pair) == {"male", "female"})
    check(
        gaps.filter(attribute="location", band="same"),
        plain,
        lambda *pair: len(towns := values("location", *pair)) == 1 and towns <= named,
    )
    widest = gaps.filter(attribute="age")["band"][-1]
    check(
        gaps.filter(attribute="age", band=widest),
        plain,
        lambda *pair: (
            None not in (ages := values("age", *pair)) and max(ages) - min(ages) >= int(widest[:-1])
        ),
    )
    towns = [values("location", u, v) for u, v in plain.pairs if friends(plain, u, v)]
    local = np.mean([len(both) == 1 for both in towns if both <= named])
    assert found["locality"].filter(attribute="location", among="friends")["value"].item() == pytest.approx(
        local
    )


def test_a_rare_category_is_in_no_cell(community):
    users = community.tables["users"].with_columns(club=pl.int_range(pl.len()).mod(2).cast(pl.String) + "x")
    rare = pl.col("user_id").is_in(lm.profiles(community)["user_id"].unique().sort().head(2).implode())
    users = users.with_columns(club=pl.when(rare).then(pl.lit("rare")).otherwise("club"))
    found = analysed(cohort_of(changed(community, users=users)))
    assert (
        len(
            {
                found[name].filter(attribute="club")["pairs"].sum()
                for name in ("attribute_gaps", "attribute_pairs")
            }
        )
        == 1
    )


def test_breadth_is_the_mean_over_every_choice_of_users(cohort):
    tags = [set(cohort.held[[user]].indices) for user in range(11)]
    expected = np.mean([len(set.union(*some)) for some in combinations(tags, 4)])
    assert breadth(cohort, np.arange(11), 4).replicates[0] == pytest.approx(expected)


def test_ties(found, plain):
    def sent(u, v):
        return plain.messages[frozenset((u, v))]

    def band(feature, label, among="all pairs"):
        return found["trends"].filter(feature=feature, among=among, band=label)

    check(found["ties"].filter(among="friends"), plain, lambda u, v: friends(plain, u, v))
    check(found["ties"].filter(among="random pairs"), plain, lambda u, v: True)
    check(
        band("message count", "2–3", "linked pairs"),
        plain,
        lambda u, v: sum(n for _, n in sent(u, v)) in (2, 3),
    )
    check(
        band("messaging days", "0", "linked pairs"),
        plain,
        lambda u, v: friends(plain, u, v) and not sent(u, v),
    )
    check(band("messaging days", "1", "linked pairs"), plain, lambda u, v: len(dict(sent(u, v))) == 1)
    check(band("common friends", "1"), plain, lambda u, v: len(plain.friends[u] & plain.friends[v]) == 1)
    check(
        band("common groups", "1", "friends"),
        plain,
        lambda u, v: friends(plain, u, v) and len(plain.groups[u] & plain.groups[v]) == 1,
    )


def test_correlations_of_ratios_and_individuality(found, plain):
    amounts = {
        "ratio of common friends": lambda u, v: cosine(Counter(plain.friends[u]), Counter(plain.friends[v])),
        "ratio of common groups": lambda u, v: cosine(Counter(plain.groups[u]), Counter(plain.groups[v])),
        "individuality": lambda u, v: plain.individuality(u) * plain.individuality(v),
    }
    for feature, amount in amounts.items():
        expected = np.corrcoef([amount(*pair) for pair in plain.pairs], list(plain.pairs.values()))[0, 1]
        row = found["correlations"].filter(feature=feature, among="all pairs", profile=plain.profile)
        assert row["value"].item() == pytest.approx(expected, abs=1e-4)


def test_the_past(found, plain, community, cohort):
    now = cohort.periods
    week = PlainFeatures(community, Periods(now.as_of, now.window, 7 * now.window), plain.profile).past
    both = [(u, v) for u, v in plain.pairs if u in week and v in week]
    expected = np.corrcoef([cosine(week[u], week[v]) for u, v in both], [plain.pairs[pair] for pair in both])[
        0, 1
    ]
    assert found["past_correlation"].filter(windows=7, profile=plain.profile)[
        "value"
    ].item() == pytest.approx(expected, abs=1e-4)
    assert found["past_coverage"].filter(windows=7)["value"].item() == pytest.approx(
        np.mean([user in week for user in plain.recent])
    )
    then = PlainFeatures(community, Periods(now.as_of - 8 * DAY, now.window, DAY), plain.profile).recent
    expected = np.mean(
        [cosine(profile, then[user]) for user, profile in plain.recent.items() if user in then]
    )
    assert found["self_similarity"].filter(gap_days=8, profile=plain.profile)[
        "value"
    ].item() == pytest.approx(expected, abs=1e-4)
