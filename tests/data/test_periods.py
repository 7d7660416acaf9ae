from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from fixtures import table

import likeminded as lm
from likeminded.data.periods import DAY, Periods, cut

END = datetime(2024, 6, 1, tzinfo=UTC)


def viewed(days_ago):
    """One user for each number."""
    times = [END - timedelta(days=days) for days in days_ago]
    return lm.Dataset(pl.DataFrame({"user_id": range(len(times)), "item_id": "a", "time": times}))


@pytest.mark.parametrize(
    ("days_ago", "window"),
    [
        ([0] * 4 + [100] * 8, 1),
        ([0] * 3 + [5] + [100] * 8, 7),
        ([0] * 1000 + [100] * 5000, 1),
        ([0] * 999 + [20] + [100] * 5000, 30),
        ([0, 10, 20, 45] + [99] * 8, 50),  # Half the span comes before 90 days.
        ([0, 20, 600] + [999] * 9, 500),  # None is enough, so half the span.
    ],
)
def test_the_default_window_is_the_shortest_with_enough_active_users(days_ago, window):
    _, periods = cut(viewed(days_ago), Periods())
    assert periods == Periods(
        Periods.parse(END + timedelta(seconds=1), None, None).as_of, window * DAY, 30 * window * DAY
    )


@pytest.mark.parametrize("span", [0.5, "0.5", "12h", "12 hours", "720min", timedelta(hours=12)])
def test_spans(span):
    assert Periods.parse(None, span, None).window == DAY // 2


@pytest.mark.parametrize("span", [0, -1, "1m", "soon", "", float("nan"), 10**9, True])
def test_a_span_that_is_unclear_or_absurd_is_refused(span):
    with pytest.raises(lm.UsageError, match="12h, 7d or 4w"):
        Periods.parse(None, span, None)


@pytest.mark.parametrize(("stray", "year"), [(19_800, "1970"), (-27_300, "2099"), (-400, "2025")])
def test_stray_times_are_named_unless_the_cut_is_given(stray, year):
    data = viewed([*range(1, 61), stray])
    with pytest.raises(lm.DataError, match=f"1 of 61 times \\({year}-.*as_of=.2024-05-31T00:00:01Z"):
        cut(data, Periods())
    assert cut(data, Periods.parse(END, None, None))[1].window == 30 * DAY


def test_a_stray_that_would_empty_the_window_is_named(community):
    stray = pl.DataFrame({"user_id": ["u1"], "item_id": "v1", "time": datetime(2025, 3, 21, tzinfo=UTC)})
    data = lm.Dataset(pl.concat([community.tables["events"].select(stray.columns), stray]))
    with pytest.raises(lm.DataError, match=r"1 of [\d,]+ times \(2025-03-21T00:00:00Z for user 'u1'"):
        cut(data, Periods())


def test_the_cut_is_strict_and_holds_in_every_table():
    data = lm.Dataset(
        table("user_id item_id time", "ana a 2020-01-01, late b 2020-01-02"),
        friends=table("user_id friend_id time", "ana bo 2020-01-01, ana later 2020-01-02"),
        groups=table("user_id group_id time", "ana g 2020-01-03"),
    )
    evidence, _ = cut(data, Periods.parse("2020-01-02", None, None))
    assert evidence.users.series.to_list() == ["ana", "bo"]
    assert evidence.items.series.to_list() == ["a"]
    assert evidence.groups is None


def test_a_cut_before_every_event_is_an_error():
    with pytest.raises(lm.DataError, match="no event before 2020-01-01"):
        cut(viewed([0, 1]), Periods.parse("2020-01-01", None, None))


@pytest.mark.parametrize("settings", [("2020-01-01", None, None), (None, 7, None), (None, None, 7)])
def test_a_time_setting_is_not_ignored_on_undated_data(settings):
    with pytest.raises(lm.DataError, match="no time column"):
        cut(lm.Dataset(table("user_id item_id", "ana a")), Periods.parse(*settings))


@pytest.mark.parametrize(("as_of", "events", "end"), [("2024-01-02T12:00", 1, "01-02"), (None, 2, "01-03")])
def test_with_rounded_times_the_cut_is_on_a_step_and_lets_in_nothing_later(tmp_path, as_of, events, end):
    (tmp_path / "likeminded.toml").write_text('resolution = "1d"')
    (tmp_path / "events.csv").write_text("user_id,item_id,time\na,x,2024-01-01T09:00\na,y,2024-01-02T18:00\n")
    evidence, periods = cut(lm.Dataset.read(tmp_path), Periods.parse(as_of, 1, None))
    assert len(evidence.events.left) == events
    assert str(periods).startswith(f"as of 2024-{end}T00:00:00Z")
