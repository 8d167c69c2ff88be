"""A value comes back from an XCom as it went in."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from pathlib import Path, PurePosixPath, PureWindowsPath
from zoneinfo import ZoneInfo

import pendulum
import pytest

from turnout.core import values
from turnout.sdk.runtime.serialization import decode, encode
from turnout.secrets import masking

PARIS = ZoneInfo("Europe/Paris")


def assert_comes_back(value):
    assert repr(back := decode(encode(value))) == repr(value)
    assert type(back) is type(value)


@pytest.mark.parametrize(
    "value",
    [
        *(PARIS, UTC, timezone(timedelta(hours=-3)), pendulum.timezone("Asia/Tokyo"), pendulum.timezone(3600)),
        *(datetime(2026, 10, 25, 2, 30, tzinfo=PARIS, fold=1), pendulum.datetime(2026, 1, 1, tz="Asia/Tokyo")),
        *(
            date(2026, 1, 2),
            pendulum.date(2026, 1, 2),
            time(1, 2, 3, 4, PARIS),
            time(1, tzinfo=UTC),
            pendulum.time(1, 2),
        ),
        *(timedelta(days=-1, microseconds=1), timedelta(days=900_000, microseconds=1), timedelta.max, timedelta.min),
        *(pendulum.duration(years=1, months=2, days=10, minutes=5, microseconds=7), pendulum.duration(hours=-30)),
        *(Path("a/b"), PurePosixPath("a/b"), PureWindowsPath("C:/a")),
    ],
    ids=repr,
)
def test_a_value_keeps_its_type(value):
    assert_comes_back(value)


def test_the_times_of_pandas_and_numpy_keep_their_types_and_nanoseconds():
    pandas, numpy = map(pytest.importorskip, ("pandas", "numpy"))
    stamp = pandas.Timestamp("2026-01-02 03:04:05.123456789")
    for value in (stamp, stamp.tz_localize("Europe/Paris"), pandas.Timestamp("2026-01-02", tz="UTC"), pandas.NaT):
        assert_comes_back(value)
    for value in (pandas.Timedelta(1), pandas.Timedelta(days=-2, hours=1), stamp.to_datetime64()):
        assert_comes_back(value)
    for value in (numpy.timedelta64(5, "ns"), numpy.datetime64("2026-01"), numpy.datetime64("NaT", "s")):
        assert_comes_back(value)


def test_a_secret_comes_back_whole_and_is_masked_for_showing(monkeypatch):
    monkeypatch.setattr(masking, "known", frozenset())
    masking.mask_secret(["hush-hush", "tuple"])
    value = [{"hush-hush": ("a hush-hush b", Path("/hush-hush"))}, "plain", 12]
    stored = encode(value)
    monkeypatch.setattr(masking, "known", frozenset())

    assert values.without_secrets(stored) == [{"***": ["a *** b", "/***"]}, "plain", 12]
    assert masking.known == frozenset()
    assert [decode(item) for item in values.items(stored)] == value
    assert masking.masked("hush-hush") == "***"
