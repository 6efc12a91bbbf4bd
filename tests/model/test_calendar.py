import dataclasses
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from taskferry.model.calendar import Calendar
from taskferry.model.errors import InvalidOption

# Each zone, with a day when its clocks changed.
CHANGES = [
    ("Europe/Paris", "2026-03-29"),
    ("Europe/Paris", "2026-10-25"),
    ("Europe/Dublin", "2026-10-25"),
    ("America/New_York", "2026-11-01"),
    ("Australia/Lord_Howe", "2026-04-05"),
    ("Australia/Lord_Howe", "2026-10-04"),
    ("America/Sao_Paulo", "2017-10-15"),
    ("America/Sao_Paulo", "2018-02-18"),
    ("Pacific/Apia", "2011-12-30"),
    ("Pacific/Chatham", "2026-09-27"),
    ("Antarctica/Troll", "2026-10-25"),
]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=80)


def stamp(text):
    return datetime.fromisoformat(text).timestamp()


def ticks(calendar, after, count):
    found = [after]
    for _ in range(count):
        found.append(calendar.next_after(found[-1]))
    return found[1:]


def local(calendar, after, count, form="%m-%d %H:%M%z"):
    zone = ZoneInfo(calendar.timezone)
    return [
        f"{datetime.fromtimestamp(t, zone):{form}}" for t in ticks(calendar, stamp(after), count)
    ]


@pytest.mark.parametrize(
    "rule", [{"cron": "15 7 * * *"}, {"every": "1d", "start": "2026-01-01T07:15+01:00"}]
)
def test_a_daily_rule_keeps_its_local_time_all_year(rule):
    calendar = Calendar(timezone="Europe/Paris", **rule)
    assert local(calendar, "2026-01-01T00:00Z", 365, "%Y-%m-%d %H:%M") == [
        f"{date(2026, 1, 1) + timedelta(day)} 07:15" for day in range(365)
    ]


@pytest.mark.parametrize("every", ["24h", 86400, timedelta(days=1)])
def test_hours_numbers_and_timedeltas_are_elapsed_time(every):
    calendar = Calendar(every=every, timezone="Europe/Paris", start="2026-03-28T07:15+01:00")
    assert local(calendar, "2026-01-01T00:00Z", 2) == ["03-28 07:15+0100", "03-29 08:15+0200"]


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2026-03-28T12:00Z", ["03-29 03:00+0200", "03-30 02:30+0200"]),
        ("*/20 2 * * *", "2026-03-28T12:00Z", ["03-29 03:00+0200", "03-30 02:00+0200"]),
        ("30 2 * * *", "2026-10-24T12:00Z", ["10-25 02:30+0200", "10-26 02:30+0100"]),
        ("30 2 * * *", "2026-10-25T02:10+01:00", ["10-26 02:30+0100"]),
        ("30 * * * *", "2026-10-25T02:10+02:00", ["10-25 02:30+0200", "10-25 02:30+0100"]),
        ("30 * * * *", "2026-03-29T01:10+01:00", ["03-29 01:30+0100", "03-29 03:30+0200"]),
    ],
)
def test_cron_through_a_clock_change(cron, after, expected):
    assert local(Calendar(cron=cron, timezone="Europe/Paris"), after, len(expected)) == expected


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"every": "1mo", "start": "2027-01-31T09:00Z"}, ["27-01-31", "27-02-28", "27-03-31"]),
        ({"every": "2y", "start": "2028-02-29T09:00Z"}, ["28-02-29", "30-02-28", "32-02-29"]),
        ({"cron": "0 9 31 * *"}, ["27-01-31", "27-03-31", "27-05-31"]),
        ({"cron": "0 9 29 2 *"}, ["28-02-29", "32-02-29", "36-02-29"]),
        ({"cron": "@daily", "start": "2027-06-01T00:00Z"}, ["27-06-01", "27-06-02", "27-06-03"]),
        ({"every": "1w"}, ["27-01-04", "27-01-11", "27-01-18"]),
        ({"every": "3mo"}, ["27-04-01", "27-07-01", "27-10-01"]),
    ],
)
def test_dates(rule, expected):
    assert local(Calendar(**rule), "2027-01-02T00:00Z", 3, "%y-%m-%d") == expected


def test_at_ticks_once():
    calendar, at = Calendar(at="2030-01-01T00:00Z"), stamp("2030-01-01T00:00Z")
    assert (calendar.latest_until(at - 1), calendar.next_after(at - 1)) == (None, at)
    assert (calendar.latest_until(at), calendar.next_after(at)) == (at, None)


@pytest.mark.parametrize("rule", [{"every": "1s"}, {"every": "1d"}, {"cron": "* * * * *"}])
def test_nothing_before_the_start_and_the_same_grid_decades_later(rule):
    calendar = Calendar(start="2000-01-01T00:00Z", **rule)
    assert calendar.latest_until(calendar.start - 0.5) is None
    assert calendar.next_after(0) == calendar.start
    assert calendar.latest_until(stamp("2090-05-05T00:00:00.9Z")) == stamp("2090-05-05T00:00Z")


@pytest.mark.parametrize("rule", [{"every": "100y"}, {"every": "36500d"}, {"cron": "@yearly"}])
def test_ticks_end_with_the_calendar(rule):
    assert Calendar(**rule).next_after(stamp("9998-12-30T00:00Z")) is None


@seeded
@given(st.floats(0.001, 1e5), st.integers(0, 10**6))
def test_elapsed_intervals_never_drift(every, index):
    calendar = Calendar(every=round(every, 6), start="2026-01-01T00:00:00.25Z")
    grid = [calendar.start + n * round(every, 6) for n in range(index, index + 4)]
    assert ticks(calendar, grid[0], 3) == grid[1:]
    assert calendar.latest_until(grid[0]) == grid[0]


@seeded
@given(st.sampled_from(CHANGES), st.sampled_from([23, 0, 1, 2, 3]), st.sampled_from([0, 15, 45]))
def test_each_local_time_ticks_when_the_clocks_first_reach_it(change, hour, minute):
    zone = ZoneInfo(change[0])
    first = datetime.fromisoformat(change[1]).replace(hour=hour, minute=minute) - timedelta(3)
    start = first.replace(tzinfo=zone)
    clock = [start.timestamp() + 900 * quarter for quarter in range(7 * 96)]
    shown = [(t, datetime.fromtimestamp(t, zone).replace(tzinfo=None)) for t in clock]
    expected = sorted(
        {next(t for t, wall in shown if wall >= first + timedelta(day)) for day in range(6)}
    )
    for rule in ({"cron": f"{minute} {hour} * * *"}, {"every": "1d"}):
        assert ticks(Calendar(timezone=zone, start=start, **rule), 0, len(expected)) == expected


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_a_rule_for_every_hour_keeps_its_pace(zone, day):
    found = ticks(Calendar(cron="*/15 * * * *", timezone=zone), stamp(f"{day}T00:00Z") - 86400, 200)
    assert {later - earlier for earlier, later in pairwise(found)} == {900}


@seeded
@given(
    st.sampled_from(CHANGES),
    st.sampled_from(["* * * * *", "0 * * * *", "*/20 0-3 * * *", "30 2 * * *", "0 0 29 2 *"]).map(
        lambda cron: {"cron": cron}
    )
    | st.sampled_from([0.1, "7m", "1d", "2w", "1mo", "1y"]).map(lambda every: {"every": every}),
    st.floats(-86400, 86400),
)
def test_both_directions_agree_and_survive_storage(change, rule, shift):
    calendar, now = Calendar(timezone=change[0], **rule), stamp(f"{change[1]}T00:00Z") + shift
    latest, following = calendar.latest_until(now), calendar.next_after(now)
    assert latest <= now < following
    assert calendar.next_after(latest) == following
    assert calendar.latest_until(following) == following
    assert Calendar.from_columns(calendar.columns()) == calendar


@pytest.mark.parametrize(
    ("rule", "columns"),
    [
        ({"cron": " 0  9\t* * mon, fri\r\n"}, ("0 9 * * MON,FRI", None, None, "UTC", None)),
        ({"cron": "@Daily ", "timezone": UTC}, ("0 0 * * *", None, None, "UTC", None)),
        ({"every": "1H 30m", "timezone": " utc"}, (None, "5400s", None, "UTC", None)),
        ({"every": "250ms", "start": "1970-01-01T00:01Z"}, (None, "0.25s", None, "UTC", 60)),
        (
            {"every": " 2 Weeks", "timezone": "america / new york"},
            (None, "14d", None, "America/New_York", None),
        ),
        (
            {"at": "1970-01-01T01:00:01.5+01:00", "timezone": ZoneInfo("Asia/Tokyo")},
            (None, None, 1.5, "Asia/Tokyo", None),
        ),
    ],
)
def test_ordinary_spellings_give_clean_columns(rule, columns):
    assert Calendar(**rule).columns() == columns
    assert Calendar.from_columns(columns) == Calendar(**rule)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({}, "exactly one"),
        ({"cron": "@daily", "every": 5}, "exactly one"),
        ({"at": "2030-01-01T00:00Z", "start": "2029-01-01T00:00Z"}, "Remove one"),
        ({"at": datetime(2030, 1, 1)}, "no time zone"),
        ({"cron": "0 0 30 2 *"}, "never run: bad day-of-month"),
        ({"cron": "0 0 */31 2 1#5"}, "never run: no date matches"),
        ({"cron": "60 * * * *"}, "bad minute"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "@dayly"}, "Did you mean '@daily'"),
        ({"every": 0}, "millisecond"),
        ({"every": "0d"}, "millisecond"),
        ({"every": "101y"}, "100 years"),
        ({"every": -1}, "not a duration"),
        ({"every": "often"}, "not a duration"),
        ({"every": "1.5mo"}, "whole number"),
        ({"every": "1d 12h"}, "one unit"),
        ({"every": "1M"}, "minutes or months"),
        ({"every": 1, "timezone": "Tokyo"}, "'Asia/Tokyo'"),
        ({"every": 1, "timezone": "Europe/Lisbn"}, "'Europe/Lisbon'"),
        ({"every": 1, "timezone": "localtime"}, "IANA name"),
    ],
)
def test_bad_rules_are_refused(rule, message):
    with pytest.raises(InvalidOption, match=message):
        Calendar(**rule)


@pytest.mark.parametrize("start", ["soon", 1e300, float("nan")])
def test_a_bad_row_is_refused(start):
    with pytest.raises(InvalidOption, match="not a timestamp"):
        Calendar.from_columns((None, "5s", None, "UTC", start))


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ({"cron": "15 7 * * *", "timezone": "Europe/Paris"}, "At 07:15 every day (Europe/Paris)"),
        ({"every": 0.5}, "Every 0.5 seconds (UTC)"),
        ({"every": "1.5h"}, "Every 90 minutes (UTC)"),
        (
            {"every": "1y", "start": "2030-01-31T09:00Z"},
            "Every year from 2030-01-31 09:00:00 (UTC)",
        ),
        ({"at": "2030-01-31T09:00Z"}, "Once at 2030-01-31 09:00:00 (UTC)"),
    ],
)
def test_describe(rule, text):
    assert Calendar(**rule).describe() == text


def test_a_calendar_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Calendar(every=1).every = "2s"
