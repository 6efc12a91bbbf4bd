"""Random schedules through clock changes, against a clock that is simply watched."""

import random
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from taskferry.testing import Kit

from tests.schedules.tasks import tick

# Changes of an hour, half an hour, two hours and a whole day, some of them at midnight.
CHANGES = {
    "Europe/Paris": ["2024-03-31", "2024-10-27"],
    "America/New_York": ["2024-03-10", "2024-11-03"],
    "America/Havana": ["2024-03-10", "2024-11-03"],
    "America/Santiago": ["2024-04-07", "2024-09-08"],
    "Australia/Lord_Howe": ["2024-04-07", "2024-10-06"],
    "Pacific/Chatham": ["2024-04-07", "2024-09-29"],
    "Antarctica/Troll": ["2024-03-31", "2024-10-27"],
    "Pacific/Apia": ["2011-12-30"],
}
STEP = timedelta(minutes=15)


def watch(zone, local, start, end):
    """The moments at which the zone's clocks first reach or pass `local` on some day."""

    def wall(moment):
        return moment.astimezone(zone).replace(tzinfo=None)

    goal = datetime.combine(wall(start).date(), local)
    moments = []
    for count in range((end - start) // STEP + 1):
        now = start + count * STEP
        if wall(now) >= goal and count:
            moments.append(now)
        while wall(now) >= goal:
            goal += timedelta(days=1)
    return moments


def test_every_local_time_gets_one_job_whatever_the_clocks_and_workers_do(url, runtime):
    chance = random.Random(url.partition(":")[0])
    for name, day in [(name, day) for name, days in CHANGES.items() for day in days]:
        zone = ZoneInfo(name)
        start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=2)
        end = start + timedelta(days=4)
        local = time(chance.choice([23, 0, 1, 2, 2, 3]), chance.randrange(0, 60, 15))
        anchor = datetime.combine(start.date() - timedelta(days=chance.randint(3, 9)), local, zone)
        common = {"timezone": name, "catch_up": "all", "overlap": chance.random() < 0.5}
        rules = {
            "cron": {"cron": f"{local.minute} {local.hour} * * *"},
            "days": {"every": "1d", "start": anchor},
            "hours": {"every": "24h", "start": anchor},
        }
        with Kit(runtime, start=start, in_memory=False) as kit:
            for key, rule in rules.items():
                runtime.schedules.set(key, tick, **rule, **common)
            foretold = {key: runtime.schedules.upcoming(key, 6) for key in rules}
            while kit.now < end:
                move = chance.choice([kit.advance, kit.jump])
                move(min(kit.now + timedelta(hours=chance.uniform(1, 60)), end))
            kit.drain()
            fired = {key: [j.result for j in kit.jobs() if j.schedule == key] for key in rules}
        elapsed = [anchor.astimezone(UTC) + timedelta(hours=24 * n) for n in range(20)]
        assert fired["cron"] == fired["days"] == watch(zone, local, start, end), (name, day, local)
        assert fired["hours"] == [each for each in elapsed if start < each <= end]
        for key in rules:
            assert fired[key] == [each for each in foretold[key] if each <= end]
            runtime.schedules.delete(key)
        runtime.jobs.clear()
