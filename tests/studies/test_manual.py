import re
from pathlib import Path

from likeminded.studies.findings import KEYS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/study.md").read_text("utf-8")


def test_every_function_that_the_manual_names_is_where_it_says():
    places = re.findall(r"\| `(\S+\.py)`: ([^|]+)", PAGE)
    assert len(places) > 20
    for path, names in places:
        source = (ROOT / "src/likeminded" / path).read_text("utf-8")
        assert all(re.search(rf"(def|class) {name}\b", source) for name in re.findall(r"\w+", names))


def test_every_frame_is_listed_with_its_columns():
    listed = {name: columns.replace(",", "") for name, columns in re.findall(r"`(\w+)`: `([\w, ]+)`", PAGE)}
    assert listed == {name: columns for name, columns in KEYS.items() if name != "correlations"}
