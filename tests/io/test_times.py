from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopscale import HopscaleError
from hopscale.io.times import moments_in

MOMENTS = st.datetimes(datetime(1974, 1, 1), datetime(2199, 1, 1), timezones=st.just(UTC))
DAYS = (
    "src,dst,time\na,1,2027-03-01\na,2,2027-03-02 23:59:59\na,3,2027-03-03T00:00Z\na,4,2027/03/04\n"
)


@given(MOMENTS, st.integers(-47, 47))
def test_every_form_of_a_time_is_the_same_moment(moment, half_hours):
    moment = moment.replace(microsecond=0)
    elsewhere, seconds = (
        moment.astimezone(timezone(timedelta(minutes=30 * half_hours))),
        moment.timestamp(),
    )
    unix = [int(seconds) * unit for unit in (1, 10**3, 10**6, 10**9)]
    texts = [elsewhere.isoformat(), f" {moment:%Y-%m-%d %H:%M:%S} UTC", f"{elsewhere:%Y%m%dT%T%z}"]
    columns = [
        unix,
        [seconds],
        [*texts, *map(str, unix)],
        [elsewhere],
        [moment.replace(tzinfo=None)],
    ]
    for column in columns:
        np.testing.assert_allclose(moments_in(pa.array(column)), seconds * 1e6, atol=1, rtol=0)
    midnight = (seconds - seconds % 86_400) * 1e6
    for day in (moment.date(), str(moment.date()), int(f"{moment:%Y%m%d}")):
        assert moments_in(pa.array([day])) == midnight


@pytest.mark.parametrize("cell", ["", None, "03/04/2027", "2027-02-29", "2027-01-01 24:30", "17"])
def test_what_is_no_sure_time_is_missing(cell):
    assert np.isnan(moments_in(pa.array([cell, "2027-01-01"]))).tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"since": "2027-03-03"}, "34"),
        ({"until": "2027-03-02"}, "12"),
        ({"until": "2027-03-03T00:00"}, "12"),
        ({"since": date(2027, 3, 2), "until": "2027-03-03T02:00+01:00"}, "23"),
        ({"since": "1d", "until": "2027-03-02"}, "2"),
        ({"time_column": "time"}, "1234"),
        ({"since": "999999w", "until": "9999-12-31"}, "1234"),
    ],
)
def test_bounds_keep_the_edges_between_them(parse, options, kept):
    assert parse(DAYS, **options) == [f"a {own}" for own in kept]


@pytest.mark.parametrize("name", ["date", "CreatedAt"])
def test_a_name_above_dates_makes_a_header(parse, name):
    rows = parse(f"user,friend,{name}\nann,bob,2027-03-01\nbob,cy,2027-03-02")
    assert rows == ["ann bob", "bob cy"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (DAYS, {"since": "3/4/2027"}, "is not a date.*or give a span"),
        (DAYS, {"since": "2027-03-04", "until": "2027-03-01"}, "give an earlier since"),
        (DAYS, {"since": "2028-01-01"}, "none of the 4 edges .* is since 2028-01-01"),
        (DAYS + "a,5,soon\n", {"since": "2027-03-02"}, "time is missing or can't be read.*soon"),
        ("src,dst,day\na,b,2027-03-01\n", {"since": "2027-01-01"}, "name it with.*time.column"),
    ],
)
def test_mistakes_are_named(parse, text, options, message):
    with pytest.raises(HopscaleError, match=message):
        parse(text, **options)


def test_a_span_counts_back_from_the_latest_edge_and_is_recorded_as_times(read):
    times = pd.date_range("2027-03-01", periods=10, tz="Asia/Tokyo")
    edges = pd.DataFrame({"seen": times, "src": "a", "dst": list("0123456789"), "weight": 2.0})
    rows = read(edges, time_column="seen", since="3d")
    assert rows == [("a", own, 2) for own in "789"]
    assert read(edges, time_column="seen", **read.source.bounds) == rows
    assert read("1 2 1100000000\n1 3 1100090000\n", time_column="3", since="1d") == [("1", "3")]
