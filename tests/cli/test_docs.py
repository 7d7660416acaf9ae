"""The manual's examples run as written, beside a small synthetic export and a model of it."""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
from published import FILES, publisher, zipped
from service.servers import eventually, started

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def export(likeminded, model_path):
    likeminded("synth", "export", "--user-count", 100)
    shutil.copy(model_path, "model.lm")
    Path("buyers.csv").write_text("\n".join(["user_id", *(f"u{number}" for number in range(10, 30))]))
    Path("erased.csv").write_text("user_id\nu40\n")
    Path("yesterday").mkdir()
    Path("yesterday/events.csv").write_text("user_id,item_id,time\nzoe,v1,2025-03-01 12:00\n")


@pytest.mark.parametrize("page", ["README.md", "docs/study.md", "docs/commands.md", "docs/synthetic.md"])
def test_commands(likeminded, monkeypatch, page):
    lines = [
        line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("likeminded ")
    ]
    with publisher(monkeypatch, zipped(FILES["hetrec2011-lastfm-2k"])):  # No test may reach the real one.
        outcomes = [likeminded(*shlex.split(line, comments=True)[1:]) for line in lines]
    assert {outcome.code for outcome in outcomes} == {0}
    assert not any("Unknown" in outcome.err for outcome in outcomes)


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{name}.md" for name in ("data", "python", "evaluate", "study", "synthetic"))],
)
def test_python(page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert {"model", "data", "result"} & set(names)


def test_the_weekly_routine(likeminded):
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


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
