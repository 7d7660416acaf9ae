"""The figures of a backtest of ratings, as sentences."""

from collections.abc import Iterator

from likeminded.evaluation.account import undated_note
from likeminded.evaluation.ratings.influence import FEWEST_ADOPTERS
from likeminded.evaluation.ratings.result import ALL, DEFAULT, FEW, GROUPS, LABELS, Figures, Setup
from likeminded.evaluation.result import estimate
from likeminded.validation.intervals import SMALLEST_CELL

SHOWN_LEVEL = 0.9
_STANDINGS = {"better": "beats", "worse": "loses to", "unclear": "is not clearly different from"}
_LINK_EFFECTS = {"better": "Links help", "worse": "Links hurt", "unclear": "Links make no clear difference"}


def findings(figures: Figures) -> Iterator[str]:
    yield f"The default {_standing(figures, ALL)}"
    if FEW in figures.errors["group"]:
        yield f"For {GROUPS[FEW]}, it {_standing(figures, FEW)}"
    paper = figures.gain("paper")
    yield f"It {_STANDINGS[paper.verdict]} the paper's method: the gain is {paper.text('+')}."
    if figures.setup.links:
        gain = figures.gain("no_links")
        yield f"{_LINK_EFFECTS[gain.verdict]}: the gain over the same model without them is {gain.text('+')}."
    held = estimate(figures.coverage, group=ALL, level=SHOWN_LEVEL)
    yield f"Its {SHOWN_LEVEL:.0%} intervals hold {held.value:.1%} of the hidden ratings."
    yield _influence(figures)


def notes(setup: Setup) -> Iterator[str]:
    size = f"{setup.hidden_ratings:,} ratings by {setup.test_users:,} users"
    if setup.cut is None:
        yield f"A random fifth of the pairs was hidden, with {size}. That is easier than telling the future."
    else:
        yield f"Everything dated from {setup.cut} on was hidden, with {size} for items that were new to them."
    yield (
        f"Of those ratings, {setup.new_user_share:.0%} are by users and {setup.new_item_share:.0%} for items "
        "without a known rating. They stay in the test."
    )
    if setup.cut is None and setup.dated and setup.links:
        yield "The influence ranking looks for who adopts next, so only a time split tests it fairly."
    if setup.undated_links:
        yield undated_note(setup.undated_links)
    yield (
        "Brackets hold 95% intervals over users, or for influence over items, but not the luck of a fit. "
        f"Groups of fewer than {SMALLEST_CELL} are left out."
    )


def _standing(figures: Figures, group: str) -> str:
    best, gain = figures.best_baseline(group), figures.gain(group=group)
    ours, theirs = (figures.rmse(name, group).texts()[0] for name in (DEFAULT, best))
    return (
        f"{_STANDINGS[gain.verdict]} the best baseline, {LABELS[best]}: RMSE is {ours} against {theirs}, "
        f"a gain of {gain.text('+')}."
    )


def _influence(figures: Figures) -> str:
    if not figures.setup.links:
        return "The fit knew no follows or friends, so neither links nor influence were tested."
    if figures.influence.is_empty():
        return (
            f"Influence was not tested: that takes {SMALLEST_CELL} known items with {FEWEST_ADOPTERS} or "
            "more hidden adopters."
        )
    ours, theirs = (
        estimate(figures.influence, method=name, metric="reach") for name in (DEFAULT, "followers")
    )
    lead = estimate(figures.influence_leads, method="followers", metric="reach")
    return (
        f"The influence ranking {_STANDINGS[lead.verdict]} follower count: {ours.value:.1%} of an item's "
        f"hidden adopters follow one of its {figures.setup.k} seeds, against {theirs.value:.1%}, a "
        f"difference of {lead.text('+')}."
    )
