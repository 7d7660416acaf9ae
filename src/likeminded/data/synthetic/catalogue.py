"""Items: what each is about, how good and how popular it is, and when it came out."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from likeminded.data.synthetic.columns import DAYS
from likeminded.data.synthetic.sampling import Floats, Ints, zipf
from likeminded.data.synthetic.words import SUBJECTS_PER_TOPIC, TOPICS

USERS_PER_ITEM = 10
MIN_ITEMS = 720
MIN_ITEMS_PER_SUBJECT = 15
POPULARITY_EXPONENT = 0.8
QUALITY_SPREAD = 0.5
RELEASED_SHARE = 0.2
TREND_BOOST = 5.0
TREND_DAYS = 4.0


@dataclass(frozen=True)
class Catalogue:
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


def draw_catalogue(rng: Generator, user_count: int) -> Catalogue:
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
