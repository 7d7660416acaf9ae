"""The words from which names, titles and tags are put together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Topic:
    name: str
    subjects: tuple[str, ...]
    titles: tuple[str, ...]
    """Patterns with a place for a subject, which may be singular or plural."""


def _listed(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


def _topic(name: str, subjects: str, titles: str) -> Topic:
    return Topic(name, _listed(subjects), _listed(titles))


# Every topic has as many subjects as the others, and as many titles.
SUBJECTS_PER_TOPIC = 10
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
EDITIONS = (
    "",
    *(f" ({name})" for name in _listed("revisited, extended cut, short version, with guests, uncut, encore")),
)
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

GENDERS = ("female", "male", "other")
TOWNS = _listed(
    "Port Averly, Brindlemouth, Calderwick, Dunmarrow, Elverstead, Fennow Bay, Gorsehaven, Hollin Cross, "
    "Ivelmere, Juniper Quay, Kestrelby, Larkmoor"
)
