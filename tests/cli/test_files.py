"""`submit --from`, with files as people save them."""

import json
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest

from tests.cli.jobs import Size
from tests.cli.rig import JOBS

ORDER = f"{JOBS}:order"
UNSEEN = f"{JOBS}.elsewhere:order"
HEADER = "name,quantity,price,day\n"
BODY = "Zoë,3,1234.5,2030-01-31\nAl,1200,0.25,2030-02-01\n"
CSV = HEADER + BODY
ORDERS = [
    {"name": "Zoë", "quantity": 3, "price": 1234.5, "day": date(2030, 1, 31)},
    {"name": "Al", "quantity": 1200, "price": 0.25, "day": date(2030, 2, 1)},
]
JSONL = "".join(json.dumps(row, default=str, ensure_ascii=False) + "\n" for row in ORDERS)


@pytest.fixture
def load(cli, runtime):
    """Submits a file, and returns its jobs' keywords, or the error if it is to be refused."""

    def load(text, *words, name="rows.csv", task=ORDER, code=0):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        result = cli("submit", task, "--from", name, *words, code=code)
        if code:
            assert runtime.jobs.count() == 0
            return result.stderr
        return [handle.info().kwargs for handle in runtime.group(result.stdout.strip())]

    return load


def dated(first, second):
    return CSV.replace("2030-01-31", first).replace("2030-02-01", second)


SHEETS = {
    "plain": CSV,
    "excel": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "german": CSV.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "spaces": CSV.replace(",", " , "),
    "empty rows": f"\n{HEADER},,,\n{BODY}\n\n",
    "empty column": CSV.replace("\n", ",\n"),
    "title": f"Orders\n# exported today\n{CSV}",
    "capitals": HEADER.title() + BODY,
    "joined": CSV.replace("Al", f"{HEADER}Al"),
    "thousands": CSV.replace("1234.5", '"1,234.5"'),
    "whole floats": CSV.replace("1200", "1200.0"),
    "day first": dated("31/01/2030", "01/02/2030"),
    "month first": dated("1/31/2030", "2/1/2030"),
    "month names": dated("31 Jan 2030", "1 Feb 2030"),
}
DOCUMENTS = {
    "plain": JSONL,
    "windows": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "array": json.dumps(ORDERS, default=str, indent=2),
    "quoted numbers": JSONL.replace("1200", '"1200"').replace("0.25", '"0.25"'),
    "whole floats": JSONL.replace("1200", "1200.0"),
    "day first": JSONL.replace("2030-01-31", "31/01/2030").replace("2030-02-01", "01/02/2030"),
}


@pytest.mark.parametrize("form", SHEETS)
def test_csv(load, form):
    assert repr(load(SHEETS[form])) == repr(ORDERS)


@pytest.mark.parametrize("form", DOCUMENTS)
def test_json(load, form):
    assert repr(load(DOCUMENTS[form], name="rows.jsonl")) == repr(ORDERS)


@pytest.mark.parametrize("text", [CSV, JSONL, json.dumps(ORDERS, default=str)])
def test_standard_input(cli, runtime, text):
    group = cli("submit", ORDER, "--from", "-", input=text).stdout.strip()
    assert [handle.info().kwargs for handle in runtime.group(group)] == ORDERS


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (CSV.encode("cp1252"), "name its --encoding", "--encoding cp1252"),
        (CSV.encode("utf-16"), "name its --encoding", "--encoding utf-16"),
        (CSV.replace("1200", '"1,200"'), "'1,200' could be 1.200 or 1200", "--decimal point"),
        (CSV.replace("\n", ",x\n"), "'x', which is not a parameter", "--ignore x"),
        (dated("30-01-31", "30-02-01"), "is not a date", "--date-format %y-%m-%d"),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(load, text, message, remedy):
    assert message in load(text, code=2)
    assert load(text, *remedy.split()) == ORDERS


def test_quoted_text_is_kept_as_it_is(load):
    text = 'value\n "say ""x"" \nand, ""y"" ,"  \n6" by 4" nail\n'
    rows = load(text, task=f"{JOBS}:echo")
    assert rows == [{"value": 'say "x" \nand, "y" ,'}, {"value": '6" by 4" nail'}]


def test_dates_that_read_both_ways(load):
    text = dated("03/01/2030", "01/02/2030")
    assert "line 3: day: '01/02/2030' could be 2030-02-01 or 2030-01-02" in load(text, code=2)
    assert load(text, "--date-format", "%d/%m/%Y")[1] == ORDERS[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows"),
        (BODY, "line 1: the header has 'Zoë'"),
        ("name,quantity\nAl,1\n", "line 1: The arguments do not fit"),
        (CSV + "Bo, Jr,1,1,2030-01-01\n", "line 4: it has 5 cell(s)"),
        (CSV + '"Bo,1,1,2030-01-01\n', "line 4: unexpected end of data"),
        (CSV + "Bo,,1,2030-01-01\n", "line 4: quantity: the cell is empty"),
        (CSV + "Bo,1.5,1,2030-01-01\n", "line 4: quantity: '1.5' is not a whole number"),
        (CSV + "Bo,1.23E+15,1,2030-01-01\n", "rounded by a spreadsheet"),
        (CSV + "Bo,1,NaN,2030-01-01\n", "line 4: price: 'NaN' is not a number"),
        (CSV + "Total,1203,1234.75,2030-01-01\n", "line 4: it adds up the quantity above"),
        (HEADER + '"a\nb",1,1,2030-01-01\nc,x,1,2030-01-01\n', "line 4: quantity"),
        (HEADER + "a,x,1,2030-01-01\n" * 25, "and 5 more"),
    ],
)
def test_one_bad_row_refuses_the_file(load, text, message):
    assert message in load(text, code=2)


def test_every_bad_line_of_json_is_named(load):
    text = JSONL + '{"name": \n{"name": 1}\n{"name": "a", "name": "b"}\n'
    error = load(text, name="rows.jsonl", code=2)
    assert "line 3: not JSON" in error
    assert "line 4: name: 1 does not fit" in error
    assert "line 5: an object has the same key twice" in error
    assert "at line 3, column 1" in load('[\n{"name": "a"},\n?]', name="rows.json", code=2)


def test_columns_of_an_unseen_task_keep_what_a_number_would_lose(load):
    rows = load("zip,count,share,ok\n01234,1,1,TRUE\n99999,,2.5,false\n", task=UNSEEN)
    assert repr(rows) == repr(
        [
            {"zip": "01234", "count": 1, "share": 1.0, "ok": True},
            {"zip": "99999", "count": None, "share": 2.5, "ok": False},
        ]
    )


def test_a_column_that_may_be_numbers(load):
    text = "size\n1\n2\nn/a\n"
    assert "line 4: size: it is unclear" in load(text, task=UNSEEN, code=2)
    assert load(text, "--type", "size=str", task=UNSEEN)[0] == {"size": "1"}


def test_shared_arguments_and_positional_rows(cli, runtime):
    words = "submit", ORDER, "Al", "-p", "rush=yes", "--from", "-", "--format", "jsonl"
    (handle,) = runtime.group(cli(*words, input='[1, 2, "2030-01-31"]').stdout.strip())
    job = handle.info()
    assert (job.args, job.kwargs) == (("Al", 1, 2.0, date(2030, 1, 31)), {"rush": True})


def test_a_missing_file(cli):
    assert "Cannot read nothing.csv" in cli("submit", ORDER, "--from=nothing.csv", code=2).stderr


BOOKINGS = "start,alarm,length,size,mode\n"


@pytest.mark.parametrize(
    "row",
    [
        "2030-01-31T21:05,07:30:00,PT90M,l,on",
        "31/01/2030 21:05,7:30,1h 30m,Large,ON",
        "1/31/2030 9:05:00 PM,7:30 am,5400,LARGE,On",
        "2030-1-31 9:05pm,07:30,90 minutes,L,on",
    ],
)
def test_times_durations_and_choices_as_people_write_them(load, row):
    (found,) = load(BOOKINGS + row, task=f"{JOBS}:book")
    start, length = datetime(2030, 1, 31, 21, 5), timedelta(minutes=90)
    assert list(found.values()) == [start, time(7, 30), length, Size.LARGE, "on"]


def test_doubtful_times_durations_and_choices_are_refused(load):
    error = load(BOOKINGS + "01/02/2030 09:00,09.30,1:30,huge,on", task=f"{JOBS}:book", code=2)
    for words in ("could be 2030-02-01 or", "not a time", "not a duration", "SMALL, LARGE, s, l"):
        assert words in error
