"""Synthetic items: their subjects, quality and popularity, titles, attributes and tags.

The period, the word lists and the weighted draws that the users' tables also need are here too.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

from likeminded.io.schema import USER_COLUMNS
from likeminded.io.times import INSTANT

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]

DAYS = 60
DAY_SECONDS = 86_400
END = datetime(2025, 3, 1, tzinfo=UTC)
START = END - timedelta(days=DAYS)

_ID_PREFIXES = dict.fromkeys(USER_COLUMNS, "u") | {"item_id": "v", "group_id": "g", "creator_id": "c"}

# Items.
SUBJECTS_PER_TOPIC = 10
USERS_PER_ITEM = 10
MIN_ITEMS = 720
MIN_ITEMS_PER_SUBJECT = 15
POPULARITY_EXPONENT = 0.8
QUALITY_SPREAD = 0.5
RELEASED_SHARE = 0.2
TREND_BOOST = 5.0
TREND_DAYS = 4.0
ITEMS_PER_CREATOR = 12
MEAN_YEARS_OLD, MOST_YEARS_OLD = 5, 30
AVAILABLE_SHARE = 0.9

# Tags. A little over the 0.3 that are wanted, since the rarest niches go unused.
TAGS_PER_ITEM = 0.33
MIN_NICHES = 4
NICHE_EXPONENT = 0.7
# Three niche tags at most, beside the topic, the subject and a mood.
NICHE_CHANCES = (0.8, 0.5, 0.3)


@dataclass(frozen=True)
class Topic:
    """A broad interest, such as cooking, and the narrower subjects that it is made of."""

    name: str
    subjects: tuple[str, ...]
    titles: tuple[str, ...]
    """Patterns with a place for a subject, which may be singular or plural."""


def _listed(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


def _topic(name: str, subjects: str, titles: str) -> Topic:
    return Topic(name, _listed(subjects), _listed(titles))


# The words from which titles, tags and attributes are put together.
# Every topic has as many subjects as the others, and as many titles.
TOPICS = (
    _topic(
        "cooking",
        "baking, street food, noodles, barbecue, curry, soup, pickling, seafood, dumplings, desserts",
        "{} in a tiny kitchen, Grandma's way with {}, {} for a crowd, A chef on {}, {} on a weeknight",
    ),
    _topic(
        "travel",
        "road trips, night trains, island hopping, city breaks, backpacking, river cruises, van life, "
        "desert treks, old towns, mountain villages",
        "{} on a shoestring, What to pack for {}, {} in the off season, Postcards from a year of {}, "
        "{} without a map",
    ),
    _topic(
        "music",
        "jazz, piano, folk songs, hip hop, guitar, opera, techno, drumming, choirs, blues",
        "{} live from the rooftop, An evening of {}, {} after midnight, Learning to hear {}, {} in one take",
    ),
    _topic(
        "gaming",
        "speedruns, puzzle games, retro games, board games, strategy games, racing games, platformers, "
        "card games, role-playing, pinball",
        "{} on hard mode, Game night: {}, Hidden tricks in {}, {} until sunrise, A champion's guide to {}",
    ),
    _topic(
        "sport",
        "football, basketball, tennis, cycling, cricket, boxing, surfing, skiing, volleyball, rowing",
        "Great comebacks in {}, {}: the final minute, A coach breaks down {}, Underdogs of {}, "
        "The season in {}",
    ),
    _topic(
        "science",
        "astronomy, volcanoes, chemistry, fossils, genetics, weather, mathematics, comets, microbes, optics",
        "{} on one whiteboard, Open questions in {}, Five myths about {}, Lab notes on {}, "
        "What we just learned about {}",
    ),
    _topic(
        "comedy",
        "stand-up, sketches, pranks, improv, satire, bloopers, parodies, slapstick, puns, sitcoms",
        "Try not to laugh: {}, {} gone wrong, Open mic night: {}, {} for a tough crowd, An hour of {}",
    ),
    _topic(
        "animals",
        "cats, dogs, birds, horses, whales, insects, reptiles, foxes, elephants, otters",
        "The secret life of {}, {} on a hidden camera, Rescuing {}, A year among {}, {} at play",
    ),
    _topic(
        "fitness",
        "yoga, running, weightlifting, climbing, swimming, stretching, dance cardio, rope skipping, tai chi, "
        "hiking",
        "Thirty days of {}, {} before breakfast, Warming up for {}, Getting back into {}, {} at any age",
    ),
    _topic(
        "crafts",
        "woodwork, pottery, knitting, watercolour, origami, sewing, calligraphy, weaving, printmaking, "
        "glassblowing",
        "A first project in {}, {} at the kitchen table, Gifts made with {}, The tools of {}, "
        "A quiet afternoon of {}",
    ),
    _topic(
        "film",
        "thrillers, animation, westerns, science fiction, horror, musicals, period drama, silent films, "
        "romances, documentaries",
        "Best endings in {}, {} frame by frame, On the set: {}, Forgotten gems of {}, A director on {}",
    ),
    _topic(
        "technology",
        "robots, coding, phones, drones, cameras, electric cars, 3D printing, keyboards, solar power, radios",
        "{} put to the test, The future of {}, {} on the workbench, An engineer explains {}, "
        "Before you spend on {}",
    ),
)

TITLES = _listed(
    "{} for beginners, Why I love {}, A short history of {}, The best of {}, Your questions about {}, "
    "A week of {}, What nobody tells you about {}, {} up close, Ten facts about {}, {} then and now"
)
EDITIONS = _listed("revisited, extended cut, short version, with guests, uncut, encore")
MOODS = _listed(
    "feel-good, relaxing, fast-paced, in-depth, family-friendly, inspiring, nostalgic, offbeat, "
    "beautifully shot, bite-sized, surprising, thoughtful, suspenseful, cosy, chatty, bittersweet"
)
FORMATS = _listed(
    "tips, highlights, stories, basics, reviews, history, diaries, interviews, news, challenges, "
    "lessons, trivia, rankings, clips, debates, myths, guides, livestreams"
)
ANGLES = _listed(
    "classic, modern, unusual, everyday, weekend, summer, winter, local, international, underrated, famous, "
    "rare, favourite, forgotten, new, amateur, expert, late-night, festive, vintage, essential, extreme"
)

GENDERS = _listed("female, male, other")
TOWNS = _listed(
    "Port Averly, Brindlemouth, Calderwick, Dunmarrow, Elverstead, Fennow Bay, Gorsehaven, Hollin Cross, "
    "Ivelmere, Juniper Quay, Kestrelby, Larkmoor"
)


@dataclass(frozen=True)
class Catalogue:
    """What each item is about, how good and how popular it is, and when it came out."""

    subjects_per_topic: int
    subject: Ints
    """Numbered topic by topic, so that `subject // subjects_per_topic` is the topic."""
    popularity: Floats
    quality: Floats
    """In stars, about zero."""
    release_day: Ints
    """Negative for items older than the period."""

    def appeal(self, day: int) -> Floats:
        """Popularity on one day: none before release, then a burst that fades."""
        age = day - self.release_day
        return np.where(age < 0, 0.0, self.popularity * (1 + TREND_BOOST * np.exp(-abs(age) / TREND_DAYS)))


@dataclass(frozen=True)
class GroupSampler:
    """Draws rows from within numbered groups in proportion to their weights, many at a time."""

    rows: Ints
    """Sorted by group."""
    edges: Floats
    """The running weight before each of `rows`, then the total."""
    starts: Ints
    """Where each group begins in `rows`, then the end."""

    @classmethod
    def build(cls, group: Ints, weight: Floats) -> Self:
        """The sampler for rows with these groups and weights."""
        rows = np.argsort(group, kind="stable")
        return cls(rows, np.append(0.0, weight[rows].cumsum()), np.append(0, np.bincount(group).cumsum()))

    def draw(self, rng: Generator, group: Ints) -> Ints:
        """One row from each group named, with replacement. Each must hold some weight."""
        start, stop = self.starts[group], self.starts[group + 1]
        low, high = self.edges[start], self.edges[stop]
        found = np.searchsorted(self.edges, low + rng.random(len(group)) * (high - low), side="right") - 1
        # Rounding can land a draw on the group's upper edge.
        return self.rows[np.minimum(found, stop - 1)]


def draw_catalogue(rng: Generator, user_count: int) -> Catalogue:
    """Draw the items for a community of this size."""
    count = max(user_count // USERS_PER_ITEM, MIN_ITEMS)
    # A small catalogue has fewer subjects, or a fan would soon have seen all there is of theirs.
    subjects_per_topic = min(count // (len(TOPICS) * MIN_ITEMS_PER_SUBJECT), SUBJECTS_PER_TOPIC)
    subject_count = len(TOPICS) * subjects_per_topic
    place = rng.permutation(count)
    # Each subject keeps one old item, so that there is something of it to watch on every day.
    released = (rng.random(count) < RELEASED_SHARE) & (place >= subject_count)
    return Catalogue(
        subjects_per_topic=subjects_per_topic,
        subject=place % subject_count,
        popularity=rng.permutation(zipf(count, POPULARITY_EXPONENT)),
        quality=rng.normal(0, QUALITY_SPREAD, count),
        release_day=np.where(released, rng.integers(0, DAYS, count), -DAYS),
    )


def items_table(rng: Generator, catalogue: Catalogue) -> pl.DataFrame:
    """Distinct titles. A subject's most popular items get the plainest, and later ones a part number."""
    titles, endings = [], ["", *(f" ({edition})" for edition in EDITIONS)]
    for topic, subject in _subjects(catalogue):
        patterns = rng.permutation([*topic.titles, *TITLES])
        plain = [pattern.format(subject) for pattern in patterns]
        titles.append([title[0].upper() + title[1:] + ending for ending, title in product(endings, plain)])
    place = np.empty_like(catalogue.subject)
    order = np.lexsort((-catalogue.popularity, catalogue.subject))
    place[order] = np.arange(len(order)) - np.searchsorted(catalogue.subject[order], catalogue.subject[order])
    repeat, choice = np.divmod(place, len(titles[0]))
    title = pl.Series(np.ravel(titles)).gather(catalogue.subject * len(titles[0]) + choice)
    part = pl.when(pl.col("part") > 1).then(pl.format(", part {}", "part")).otherwise(pl.lit(""))
    items = pl.DataFrame({"item_id": np.arange(len(title)), "title": title, "part": repeat + 1})
    return items.select("item_id", pl.col("title") + part)


def item_attributes(rng: Generator, catalogue: Catalogue) -> pl.DataFrame:
    """Columns for rules to test. A creator keeps to one topic, and the rest say nothing about taste."""
    count, topic = len(catalogue.subject), catalogue.subject // catalogue.subjects_per_topic
    creators_per_topic = count // (len(TOPICS) * ITEMS_PER_CREATOR)
    years_old = np.minimum(rng.geometric(1 / MEAN_YEARS_OLD, count), MOST_YEARS_OLD)
    columns = {
        "year": END.year - np.where(catalogue.release_day > 0, 0, years_old),
        "creator_id": topic * creators_per_topic + rng.integers(creators_per_topic, size=count),
        "available": rng.random(count) < AVAILABLE_SHARE,
    }
    return pl.DataFrame(columns)


def item_tags_table(rng: Generator, catalogue: Catalogue) -> pl.DataFrame:
    """Each item's topic, its subject, a mood, and up to three niches of its subject."""
    count, subjects = len(catalogue.subject), _subjects(catalogue)
    patterns = _niche_patterns()[: max(int(TAGS_PER_ITEM * count / len(subjects)) - 1, MIN_NICHES)]
    niches = pl.Series([pattern.format(subject) for _, subject in subjects for pattern in patterns])
    columns = [
        (1.0, pl.Series([topic.name for topic, _ in subjects]).gather(catalogue.subject)),
        (1.0, pl.Series([subject for _, subject in subjects]).gather(catalogue.subject)),
        (1.0, pl.Series(MOODS).gather(weighted(rng, zipf(len(MOODS), NICHE_EXPONENT), count))),
    ]
    for chance in NICHE_CHANCES:
        niche = weighted(rng, zipf(len(patterns), NICHE_EXPONENT), count)
        columns.append((chance, niches.gather(catalogue.subject * len(patterns) + niche)))
    tags = pl.concat(
        pl.DataFrame({"item_id": np.arange(count), "tag": tag}).filter(rng.random(count) < chance)
        for chance, tag in columns
    )
    return tags.unique(maintain_order=True).sort("item_id", maintain_order=True)


def weighted(rng: Generator, weight: Floats, count: int) -> Ints:
    """`count` row numbers, each drawn in proportion to its weight."""
    return rng.choice(len(weight), count, p=weight / weight.sum())


def zipf(count: int, exponent: float) -> Floats:
    """Weights that fall as a power of rank."""
    return np.arange(1, count + 1, dtype=np.float64) ** -exponent


def with_ids_and_times(table: pl.DataFrame) -> pl.DataFrame:
    """The table with text ids for its row numbers, and UTC times for its seconds since `START`."""
    ids = [name for name in table.columns if name in _ID_PREFIXES]
    columns = [pl.concat_str(pl.lit(_ID_PREFIXES[name]), pl.col(name) + 1).alias(name) for name in ids]
    if "time" in table.columns:
        seconds = pl.col("time").cast(pl.Int64) + int(START.timestamp())
        columns.append((seconds * 1_000_000).cast(INSTANT))
    return table.with_columns(columns)


def _subjects(catalogue: Catalogue) -> list[tuple[Topic, str]]:
    """The topic and name of each subject that the catalogue uses, in the order of their numbers."""
    return [(topic, name) for topic in TOPICS for name in topic.subjects[: catalogue.subjects_per_topic]]


def _niche_patterns() -> list[str]:
    """Ways to narrow a subject, the shortest first."""
    endings = [f"{{}} {form}" for form in FORMATS]
    return endings + [f"{angle} {rest}" for rest, angle in product(["{}", *endings], ANGLES)]
