"""What Airflow has stored reads back in a task as it did there. The forms are those that its releases write."""

import dataclasses
import json
import pickle
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pendulum
import pytest

from turnout.core.values import TAG
from turnout.operations.migrate import plain_pickles, stored_values
from turnout.sdk.runtime.serialization import decode

NOON = datetime(2024, 7, 1, 12, tzinfo=ZoneInfo("Europe/Paris"))


@dataclasses.dataclass
class Table:
    name: str
    size: tuple


class Money:
    def __init__(self, cents, version):
        self.parts = cents, version

    def serialize(self):
        return self.parts[0]

    @staticmethod
    def deserialize(data, version):
        return Money(data, version)


def of_class(name, data, version=1):
    return {"__classname__": name, "__version__": version, "__data__": data}


def moment(name, zone):
    return of_class(name, {"timestamp": NOON.timestamp(), "tz": zone}, 2)


def read(stored, major=2):
    text = json.dumps(stored, ensure_ascii=False)
    return decode(stored_values.xcom(text.encode().decode("latin-1") if major == 2 else text, major))


PARIS = of_class("builtins.tuple", ["Europe/Paris", "pendulum.tz.timezone.Timezone", 1, True])


@pytest.mark.parametrize("major", [2, 3])
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({"city": ["Zürich", None, 1.5]}, {"city": ["Zürich", None, 1.5]}),
        ("123", "123"),
        ([float("inf")], [float("inf")]),
        ({TAG: "tuple", "value": []}, {TAG: "tuple", "value": []}),
        (of_class("builtins.tuple", [1, of_class("builtins.set", [2])]), (1, {2})),
        (of_class("datetime.date", "2024-07-01"), date(2024, 7, 1)),
        (of_class("datetime.timedelta", 90.5), timedelta(seconds=90.5)),
        (of_class("decimal.Decimal", 1.1), Decimal("1.1")),
        (of_class("numpy.int64", 3), 3),
        (moment("datetime.datetime", PARIS), NOON),
        (moment("datetime.datetime", ["Europe/Paris", "zoneinfo.ZoneInfo", 1, True]), NOON),
        (moment("datetime.datetime", "CEST"), NOON.astimezone(UTC)),
        (moment("datetime.datetime", None), NOON.astimezone().replace(tzinfo=None)),
        (moment("pendulum.datetime.DateTime", PARIS), pendulum.instance(NOON)),
        (of_class(f"{__name__}.Table", {"name": "t", "size": of_class("builtins.tuple", [1])}), Table("t", (1,))),
        (
            of_class(
                f"{__name__}.Table",
                {"__type": "dict", "__var": {"name": "t", "size": {"__type": "tuple", "__var": [1]}}},
            ),
            Table("t", (1,)),
        ),
    ],
)
def test_an_xcom_keeps_its_value_and_its_type(stored, expected, major):
    found = read(stored, major)
    assert (found, type(found)) == (expected, type(expected))
    if isinstance(expected, datetime):
        assert found.isoformat() == expected.isoformat()


def test_a_class_that_builds_itself_gets_its_data_and_its_version():
    assert read(of_class(f"{__name__}.Money", 150, version=3)).parts == (150, 3)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_never_loaded(tmp_path):
    stored = pickle.dumps({"a": Trap(tmp_path / "sprung")}).decode("latin-1")
    with pytest.raises(stored_values.Unreadable, match="pickled"):
        stored_values.xcom(stored, 2)
    with pytest.raises(stored_values.Unreadable, match="not JSON objects"):
        stored_values.conf(stored, 2)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("stored", ["{", '{"__classname__": "kubernetes.client.V1Pod", "__version__": 1}', "[" * 10**5])
def test_what_cannot_be_read_is_left_with_a_reason(stored):
    with pytest.raises(stored_values.Unreadable, match=r"^they "):
        stored_values.xcom(stored, 3)


def random_value(rng, depth, made):
    size = rng.choice([0, 1, 2, 3, 4, 300 if depth == 1 else 5])
    kinds = [
        lambda: rng.choice([None, True, False, 0, 255, 65535, -7, 2**31, -(10**30), 1.5, "", "ü東", "x" * 300]),
        lambda: rng.choice(made),
        lambda: [random_value(rng, depth - 1, made) for _ in range(size)],
        lambda: tuple(random_value(rng, depth - 1, made) for _ in range(size)),
        lambda: {f"k{number}": random_value(rng, depth - 1, made) for number in range(size)},
    ]
    made.append(value := rng.choice(kinds if depth else kinds[:1])())
    return value


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_reads_back_and_a_damaged_pickle_is_refused(protocol):
    rng = random.Random(protocol)
    for _ in range(100):
        data = pickle.dumps(value := {"conf": random_value(rng, 3, ["first"])}, protocol)
        assert plain_pickles.read(data) == value
        with pytest.raises(ValueError):
            plain_pickles.read(data[: rng.randrange(len(data))])
