"""The Trigger form: each kind of param's control, what it sends, and what it says of a mistake."""

import json
import re
from html import unescape

import pytest
from harness import wait_until

from turnout.core.params import ParamSpec
from turnout.web.pages.param_form import fields

DAG = """
    from airflow.sdk import Param

    PARAMS = {
        "count": Param(3, type="integer", minimum=1, title="Batch size", description_md="**Rows** <b>each</b>"),
        "ratio": 1.0,
        "region": Param("eu", enum=["eu", "us"], values_display={"us": "United States"}),
        "notify": Param(None, type=["null", "boolean"]),
        "day": Param("2026-01-31", type="string", format="date", section="When"),
        "at": Param("2026-01-31T09:30:00.5+05:30", type="string", format="date-time", section="When"),
        "cutoff": Param("09:30:00", type="string", format="time", section="When"),
        "wait": Param("P1M", type="string", format="duration", section="When"),
        "tables": ["orders", "7"],
        "formats": Param(["xml", "csv"], type="array", examples=["csv", "json"]),
        "limit": Param("5", type=["integer", "string"]),
        "layout": Param(2, const=2),
        "sql": Param("\\nselect 1\\r\\n", type="string", format="multiline"),
    }
    with DAG("kinds", params=PARAMS, is_paused_upon_creation=True):
        noting("only")
"""
DEFAULTS = {
    "count": 3,
    "ratio": 1.0,
    "region": "eu",
    "notify": None,
    "day": "2026-01-31",
    "at": "2026-01-31T09:30:00.5+05:30",
    "cutoff": "09:30:00",
    "wait": "P1M",
    "tables": ["orders", "7"],
    "formats": ["xml", "csv"],
    "limit": "5",
    "layout": 2,
    "sql": "\nselect 1\r\n",
}


@pytest.fixture(scope="module")
def http(site):
    site.add_dag(DAG, "kinds.py")
    wait_until(lambda: site.http.get("/api/v2/dags/kinds").is_success)
    yield site.http
    site.http.delete("/api/v2/dags/kinds")
    (site.home / "dags/kinds.py").unlink()


def test_a_browser_sends_what_was_left_alone_as_it_was_and_what_was_typed_with_its_type(site, http, page):
    def started():
        with page.expect_navigation():
            page.get_by_role("button", name="Start the run").click()
        [(conf,)] = site.sql("SELECT conf FROM turnout_runs WHERE dag_id = 'kinds' ORDER BY id DESC LIMIT 1")
        return conf

    page.goto("/dags/kinds/trigger")
    assert started() == json.dumps(DEFAULTS)

    page.goto("/dags/kinds/trigger")
    when = page.get_by_role("group", name="When")
    types = [each.get_attribute("type") for each in when.locator("input").all()]
    assert types == ["date", "datetime-local", "time", "text"]
    typed = {"Batch size": "5.0", "at": "2026-02-01T08:00", "cutoff": "10:15", "wait": "1 d 30 min"}
    for label, text in (typed | {"tables": "a\n\n b \n", "limit": "hello"}).items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_label("region").select_option(label="United States")
    page.get_by_label("notify").select_option(label="No")
    page.get_by_label("csv").uncheck()
    page.get_by_label("json").check()
    changed = {"count": 5, "region": "us", "notify": False, "at": "2026-02-01T08:00:00+00:00", "cutoff": "10:15:00"}
    changed |= {"wait": "P1DT30M", "tables": ["a", "b"], "formats": ["xml", "json"], "limit": "hello"}
    assert started() == json.dumps(DEFAULTS | changed)


def test_each_mistake_is_at_its_field_and_what_was_typed_stays(site, http):
    form = {"param.count": "0", "param.wait": "soon", "param.formats": "", "option.1.formats": "on"}
    reply = http.post("/dags/kinds/trigger", data=form | {"conf": '{"ratio": }', "run_id": "scheduled__next"})
    errors = dict(re.findall(r'id="([\w-]+)-error"><i[^>]*></i>([^<]*)', unescape(reply.text)))
    assert (reply.status_code, list(errors)) == (400, ["param-0", "param-7", "conf", "run-id"])
    assert errors["param-0"] == "Batch size must be at least 1."
    assert "cannot be the id of a manual run" in errors["run-id"]
    assert re.findall(r'name="(option[^"]*)" checked', reply.text) == ["option.1.formats"]
    assert 'value="soon"' in reply.text
    assert "**Rows** &lt;b&gt;each" in reply.text

    taken = {"logical_date": "2001-01-01T00:00"}
    assert http.post("/dags/kinds/trigger", data=taken).status_code == 303
    assert 'id="logical-date-error"' in http.post("/dags/kinds/trigger", data=taken).text


def sent(schema, default, text):
    """The value for a text in the param's box, as JSON, or else the error."""
    spec = ParamSpec(None if default is ... else json.dumps(default), schema)
    conf, errors = fields.conf_of(fields.of_params({"p": spec}, {}, []), {"param.p": text}, {})
    return errors.get("param.p") or json.dumps(conf["p"])


@pytest.mark.parametrize(
    ("schema", "default", "text", "expected"),
    [
        ({"type": "integer"}, 1, "", "p needs a value."),
        ({"type": "string"}, ..., "", "p needs a value."),
        ({"type": ["null", "integer"]}, ..., "", "null"),
        ({"type": "integer"}, 1, "1.5", "p must be a whole number."),
        ({"type": "number"}, 1, ".5", "0.5"),
        ({"type": "number"}, 1, "nan", "p must be a number."),
        ({"type": "number", "exclusiveMaximum": 1}, 0, "1", "p must be less than 1."),
        ({"type": "string", "minLength": 2}, "ab", "a", "p must have at least 2 characters."),
        ({"type": "string", "format": "date-time"}, "", "2026-01-01T00:00:00Z", '"2026-01-01T00:00:00Z"'),
        ({"type": "string", "format": "duration"}, "P1D", "2w 90s", '"P14DT90S"'),
        ({}, None, "hello", '"hello"'),
        ({}, None, "{{ ds }}", '"{{ ds }}"'),
        ({}, None, "[1]", "[1]"),
        ({}, None, '{"a": 1', 'p must be JSON, where text has "quotes". The mistake is at line 1, column 8.'),
        ({"type": ["integer", "string"]}, 1, "true", '"true"'),
        ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, 1, '"2"', '"2"'),
        ({}, [1], "2\n3", "[2, 3]"),
        ({}, ["a"], "2\n3", '["2", "3"]'),
        ({}, ["a"], "", "[]"),
        ({"type": "array", "items": {"type": "integer"}}, [], "1\nx", "p must have a number on each line."),
        ({"items": {"minimum": 1}}, [1], "1\n0", "p has a mistake at item 2: it must be at least 1."),
        ({"type": "object", "required": ["a"]}, {"a": 1}, "{}", "p must have the key 'a'."),
        ({"const": "x"}, ..., "y", '"x"'),
    ],
)
def test_what_a_text_stands_for(schema, default, text, expected):
    assert sent(schema, default, text) == expected


@pytest.mark.parametrize("default", [[" a"], ["a\nb"], ["a", 1], [""], [{"a": 1}], [True]])
def test_a_list_that_lines_would_change_is_edited_as_json(default):
    [field] = fields.of_params({"p": ParamSpec(json.dumps(default), {"type": "array"})}, {}, [])
    assert json.loads(field.text) == default
