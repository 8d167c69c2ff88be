"""Checking params against their schemas."""

import pytest
from airflow.sdk import Param

from turnout.core.params import ParamSpec, conf_violations, violation, with_integers

FORMATS = {
    "date-time": (
        ["2026-01-31T09:30:00Z", "2026-01-31t09:30:00.5+01:00"],
        ["soon", "2026-01-31", "2026-02-30T00:00:00Z"],
    ),
    "date": (["2026-01-31"], ["31.1.2026"]),
    "time": (["09:30:00", "09:30:00Z"], ["25:00:00", "9"]),
    "duration": (["PT15M", "P1Y2M3DT4H5M6.5S", "P2W"], ["P", "PT", "P1H", "15 minutes", "P1DT"]),
    "hostname": (["db-1.example.com"], ["-db", "a b", "a" * 64]),
    "idn-hostname": (["bücher.example"], ["a b", "a..b"]),
    "email": (["a@b.c"], ["a", "a b@c"]),
    "uri": (["s3://bucket/a%20b?x=1"], ["bucket/key", "http://a b"]),
    "uri-reference": (["../a"], ["a b"]),
    "iri": (["https://example.com/é"], ["é"]),
    "uri-template": (["/users/{id}"], ["/users/{id"]),
    "json-pointer": (["", "/a/~0"], ["a"]),
    "ipv4": (["10.0.0.1"], ["10.0.0"]),
    "uuid": (["123e4567-e89b-12d3-a456-426614174000"], ["123"]),
    "multiline": (["any\ntext"], []),
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_is_checked(name):
    good, bad = FORMATS[name]
    assert [text for text in [*good, None, *bad] if violation(text, {"format": name})] == bad


def test_a_default_that_airflow_loads_is_let_through():
    params = {"link": ParamSpec('""', {"format": "uri"})}
    assert conf_violations(params, {"link": ""}) == []
    assert "such as https://" in conf_violations(params, {"link": "x"})[0]
    assert Param("", format="uri").resolve("") == ""
    with pytest.raises(ValueError, match="not a 'uri'"):
        Param("", format="uri").resolve("x")


def test_an_integer_is_an_int():
    schema = {"properties": {"a": {"items": {"type": ["null", "integer"]}}, "b": {"type": "number"}}}
    assert repr(with_integers({"a": [5.0, None], "b": 5.0, "c": 5.0}, schema)) == "{'a': [5, None], 'b': 5.0, 'c': 5.0}"
    assert repr(Param(1, anyOf=[{"type": "integer"}]).resolve(5.0)) == "5"
