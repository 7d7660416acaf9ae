"""People described on the command line: JSON objects with the keywords of `Person`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import likeminded as lm
from likeminded.data.asking import default_label
from likeminded.data.reading.text import read_text
from likeminded.data.schema import plain_name
from likeminded.errors import DataError

_EXAMPLE = '{"age": 24, "friends": ["ana"]}'
_SPACE = re.compile(r"\s*")


def read_people(described: list[str]) -> tuple[dict[str, lm.Person], list[Path]]:
    """The people by their ids, and the files read. Each description is JSON, or a file of it."""
    people: dict[str, lm.Person] = {}
    files = [Path(text) for text in described if not _is_json(text)]
    for text in described:
        source, content = (
            ("--person", text) if _is_json(text) else (text, read_text(Path(text), None)[0].decode())
        )
        found = list(_objects(source, content))
        if not found or not all(isinstance(fields, dict) for fields in found):
            raise DataError(
                f"{source} does not describe a person. Write an object for each, such as {_EXAMPLE}."
            )
        for number, fields in enumerate(found, 1):
            try:
                person = lm.Person(**{_keyword(key): value for key, value in fields.items()})
            except DataError as error:
                raise DataError(
                    *(f"{source}, person {number}: {problem}" for problem in error.problems)
                ) from error
            person.user_id = person.user_id or default_label(len(people) + 1)
            if people.setdefault(person.user_id, person) is not person:
                raise DataError(f"{source} describes {person.user_id!r} again. Give each their own user_id.")
    return people, files


def _keyword(key: str) -> str:
    return "user_id" if plain_name(key) in ("userid", "id") else key


def _is_json(text: str) -> bool:
    return bool(re.match(r"\s*(\[\s*)?\{", text))


def _objects(source: str, content: str) -> Iterator[Any]:
    """One value after another, so that an object, an array and JSON Lines all serve."""
    decoder, at = json.JSONDecoder(parse_constant=str), 0
    while (at := _SPACE.match(content, at).end()) < len(content):  # type: ignore[union-attr]
        try:
            value, at = decoder.raw_decode(content, at)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{source} is not valid JSON: {error}. Write it like {_EXAMPLE}.") from error
        yield from value if isinstance(value, list) else [value]
