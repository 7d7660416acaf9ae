"""Titles and tags that fit each item's subject."""

from itertools import product

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.data.synthetic.catalogue import Catalogue
from likeminded.data.synthetic.sampling import weighted, zipf
from likeminded.data.synthetic.words import ANGLES, EDITIONS, FORMATS, MOODS, TITLES, TOPICS, Topic

# A little over the 0.3 that are wanted, since the rarest niches go unused.
TAGS_PER_ITEM = 0.33
MIN_NICHES = 4
NICHE_EXPONENT = 0.7
# Three niche tags at most, beside the topic, the subject and a mood.
NICHE_CHANCES = (0.8, 0.5, 0.3)


def items_table(rng: Generator, catalogue: Catalogue) -> pl.DataFrame:
    """Distinct titles. A subject's most popular items get the plainest, and later ones a part number."""
    titles = []
    for topic, subject in _subjects(catalogue):
        patterns = rng.permutation([*topic.titles, *TITLES])
        plain = [pattern.format(subject) for pattern in patterns]
        titles.append([title[0].upper() + title[1:] + edition for edition, title in product(EDITIONS, plain)])
    place = np.empty_like(catalogue.subject)
    order = np.lexsort((-catalogue.popularity, catalogue.subject))
    place[order] = np.arange(len(order)) - np.searchsorted(catalogue.subject[order], catalogue.subject[order])
    repeat, choice = np.divmod(place, len(titles[0]))
    title = pl.Series(np.ravel(titles)).gather(catalogue.subject * len(titles[0]) + choice)
    part = pl.when(pl.col("part") > 1).then(pl.format(", part {}", "part")).otherwise(pl.lit(""))
    items = pl.DataFrame({"item_id": np.arange(len(title)), "title": title, "part": repeat + 1})
    return items.select("item_id", pl.col("title") + part)


def item_tags_table(rng: Generator, catalogue: Catalogue) -> pl.DataFrame:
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


def _subjects(catalogue: Catalogue) -> list[tuple[Topic, str]]:
    return [(topic, name) for topic in TOPICS for name in topic.subjects[: catalogue.subjects_per_topic]]


def _niche_patterns() -> list[str]:
    """Ways to narrow a subject, the shortest first."""
    endings = [f"{{}} {form}" for form in FORMATS]
    return endings + [f"{angle} {rest}" for rest, angle in product(["{}", *endings], ANGLES)]
