"""The manual's examples run as written, beside a small synthetic export and a model of it."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest
from published import FILES, publisher, zipped
from service.servers import eventually, started

import likeminded as lm

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """The words after `likeminded`, in each such line of the page's shell examples."""
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("likeminded ")]


@pytest.fixture
def export(likeminded, model_path):
    likeminded("synth", "export", "--user-count", 60)
    shutil.copy(model_path, "model.lm")
    Path("buyers.csv").write_text("\n".join(["user_id", *(f"u{number}" for number in range(10, 30))]))
    Path("erased.csv").write_text("user_id\nu40\n")
    Path("stock.csv").write_text("item_id\nv1\nv2\n")
    Path("yesterday").mkdir()
    Path("yesterday/events.csv").write_text("user_id,item_id,time\nzoe,v1,2025-03-01 12:00\n")


def test_the_tutorial(likeminded, monkeypatch):
    """It shows what a terminal gets. Scores may differ by machine, so only the tables' columns must match."""
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")  # No styles.
    monkeypatch.setenv("COLUMNS", "140")
    monkeypatch.setenv("LINES", "50")
    (clicks,) = re.findall(r"printf '(.*)' > clicks.csv", "".join(blocks("docs/tutorial.md", "sh")))
    Path("clicks.csv").write_text(clicks.replace("\\n", "\n"))
    outcomes = [likeminded(*words) for words in commands("docs/tutorial.md")]
    assert {outcome.code for outcome in outcomes} == {0}
    assert not any("Unknown" in outcome.err for outcome in outcomes)

    _, fitted, *answers = outcomes
    events, notes, *tables = (block.splitlines() for block in blocks("docs/tutorial.md", "text"))
    assert events[0] == Path("export/events.csv").read_text().splitlines()[0]
    assert [line.split()[0] for line in notes] == ["Fitted", "Periods:", "Users"]
    assert all(f"\n{line.split()[0]} " in fitted.err for line in notes)
    for shown, answer in zip(tables, answers, strict=True):
        assert shown[0].split() == answer.out.strip().splitlines()[0].split()


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in ("lists", "rules", "items", "study", "commands", "model-file", "synthetic")
        ),
    ],
)
def test_commands(likeminded, export, monkeypatch, page):
    with publisher(monkeypatch, zipped(FILES["hetrec2011-lastfm-2k"])):  # No test may reach the real one.
        outcomes = [likeminded(*words) for words in commands(page)]
    assert {outcome.code for outcome in outcomes} == {0}
    assert not any("Unknown" in outcome.err for outcome in outcomes)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{name}.md" for name in ("data", "python", "rules", "evaluate", "study", "synthetic")),
    ],
)
def test_python(export, page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert {"model", "data", "result"} & set(names)


def test_the_smallest_folder(tmp_path):
    (events,) = blocks("docs/tables.md", "csv")
    (tmp_path / "events.csv").write_text(events)
    assert lm.Dataset.read(tmp_path).tables["events"]["user_id"].to_list() == ["ana", "ben"]


def test_names_of_ones_own(tmp_path):
    (settings,) = blocks("docs/data.md", "toml")
    (tmp_path / "likeminded.toml").write_text(settings)
    (tmp_path / "plays.csv").write_text("listener,song,day\nana,s1,01/02/2025\n")
    ((user, item, time),) = lm.Dataset.read(tmp_path).tables["events"]["user_id", "item_id", "time"].rows()
    assert (user, item, time.month) == ("ana", "s1", 2)


def test_the_services_commands_have_such_options(likeminded):
    """No test may listen beyond loopback, so these are only parsed."""
    assert {likeminded(*words, "--help").code for words in commands("docs/service.md")} == {0}


def test_the_weekly_routine(likeminded, export):
    """The service starts before the daily commands, as it would in use, and follows them."""
    weekly, daily, (serve,) = (
        [shlex.split(line, comments=True) for line in block.splitlines()]
        for block in blocks("docs/operations.md", "sh")
    )

    def run(lines):
        for words in lines:
            assert likeminded(*words[1:]).code == 0

    def basis(user):
        return server.ask("/recommend", {"user_id": user}).rows[0]["basis"]

    Path("export/erased.csv").write_text("user_id\nu40\n")
    assert ["likeminded", *commands("docs/evaluate.md")[0]] in weekly  # So it runs here.
    run(weekly)
    with started(["0" if word == "8000" else word for word in serve[1:]], Path.cwd()) as server:
        assert (basis("zoe"), basis("u40")) == ("unknown", "unknown")
        Path("export/erased.csv").write_text("user_id\nu40\nu41\n")
        run(daily)
        eventually(lambda: basis("u41") == "unknown")
        assert basis("zoe") == "recent"
    assert {"u40", "u41", "zoe"} & set(pl.read_parquet("recs.parquet")["user_id"]) == {"zoe"}


def test_ci_runs_the_readmes_test_command():
    (command,) = (block.strip() for block in blocks("README.md", "sh") if "pytest" in block)
    assert command in (ROOT / ".ci/run").read_text()


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"]({page}" not in readme] == []


@pytest.mark.parametrize("page", [ROOT / name for name in PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
