"""The planted tastes: a few interests for each user, which lean on demographics and change over time."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import Generator

from likeminded.data.synthetic.columns import DAYS
from likeminded.data.synthetic.people import People
from likeminded.data.synthetic.sampling import Floats, Ints, Urns, zipf
from likeminded.data.synthetic.words import GENDERS, TOPICS, TOWNS

INTEREST_SHARES = (0.55, 0.28, 0.17)
INTEREST_HALF_LIFE_DAYS = (120, 30, 15)
ERA_DAYS = 3
AGE_BAND_STARTS = (25, 35, 45, 60)
GENDER_PULL, AGE_PULL, TOWN_PULL = 0.8, 1.2, 0.8
POPULARITY_EXPONENT = 0.4


@dataclass(frozen=True)
class Tastes:
    subjects_per_topic: int
    interests: Ints
    """Subjects, by era, interest (the main one first) and user."""
    mainstream: Floats
    """The share of a user's views that follow popularity alone."""

    def on(self, day: int) -> Ints:
        """Subjects, by interest and user."""
        return np.asarray(self.interests[day // ERA_DAYS])

    def closeness(self, day: int, user_row: Ints, other_row: Ints) -> Floats:
        """How far each pair's topics overlap, from 0 to 1."""
        topics = self.on(day) // self.subjects_per_topic
        mine = zip(INTEREST_SHARES, topics[:, user_row], strict=True)
        theirs = zip(INTEREST_SHARES, topics[:, other_row], strict=True)
        overlap = np.zeros(len(user_row))
        for (share, topic), (other_share, other_topic) in product(mine, theirs):
            overlap[topic == other_topic] += share * other_share
        return overlap


def draw_tastes(
    rng: Generator, people: People, subjects_per_topic: int, demographics: float, drift: float
) -> Tastes:
    segment, topic_weights = _segments(rng, people, demographics)
    weights = np.kron(topic_weights, zipf(subjects_per_topic, POPULARITY_EXPONENT))
    subject_count = weights.shape[1]
    urns = Urns.fill(np.arange(weights.size) // subject_count, weights.ravel())
    change = 1 - 0.5 ** (drift * ERA_DAYS / np.array(INTEREST_HALF_LIFE_DAYS))
    interests = np.zeros((DAYS // ERA_DAYS, len(INTEREST_SHARES), len(segment)), np.uint8)
    for era, current in enumerate(interests):
        current[:] = interests[era - 1]
        slot, user_row = np.nonzero(rng.random(current.shape) < (change[:, None] if era else 1))
        current[slot, user_row] = urns.draw(rng, segment[user_row]) % subject_count
    return Tastes(subjects_per_topic, interests, mainstream=rng.beta(1.5, 3.5, len(segment)))


def _segments(rng: Generator, people: People, strength: float) -> tuple[Ints, Floats]:
    """Each user's gender, age band and town as one number, and each such segment's weights by topic."""
    shape = (len(GENDERS), len(AGE_BAND_STARTS) + 1, len(TOWNS))
    # Who likes what is drawn from the seed, so that no stereotype is built in.
    # Shuffling fixed values keeps the effect about as strong whatever the seed.
    leanings = np.linspace(-1, 1, len(TOPICS))
    gender, age, town = (rng.permuted(np.tile(leanings, (size, 1)), axis=1) for size in shape)
    gender[1] = -gender[0]
    pull = GENDER_PULL * gender[:, None, None] + AGE_PULL * age[:, None] + TOWN_PULL * town
    weights = np.exp(strength * pull) * rng.permutation(zipf(len(TOPICS), POPULARITY_EXPONENT))
    segment = np.ravel_multi_index(
        (people.gender, np.digitize(people.age, AGE_BAND_STARTS), people.town), shape
    )
    return np.asarray(segment), weights.reshape(-1, len(TOPICS))
