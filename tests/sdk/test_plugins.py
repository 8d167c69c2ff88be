import json
import shutil
from pathlib import Path

PLUGIN = """
from airflow.plugins_manager import AirflowPlugin

def shout(text):
    return text.upper()

class Words(AirflowPlugin):
    name = "words"
    macros = [shout]
"""

USES_MACROS = """
with DAG("d"):
    echo = task(lambda text: text, task_id="echo")
    echo.override(task_id="known")("{{ macros.words.shout('hi') }}")
    echo.override(task_id="unknown")("{{ macros.absent.shout('hi') }}")
"""


def test_a_plugins_macros_work_beside_a_broken_plugin(turnout):
    # The file's name is that of a module of Python's, which it must neither hide nor be hidden by.
    turnout.write(PLUGIN, "home/plugins/calendar.py", prelude="")
    turnout.write("import absent_library", "home/plugins/broken.py", prelude="")
    result = turnout.run(USES_MACROS)
    assert (result.values["known"], result.states["unknown"]) == ("HI", "failed")
    assert "absent_library" in result.logs


def test_a_plugin_that_the_dag_file_imports_runs_once(turnout):
    counting = PLUGIN.replace("text.upper()", "text * sys.plugin_runs")
    counting += "import sys\nsys.plugin_runs = getattr(sys, 'plugin_runs', 0) + 1"
    turnout.write(counting, "home/plugins/team/words.py", prelude="")
    assert turnout.run(f"import team.words\n{USES_MACROS}").values["known"] == "hi"


def test_plugins_are_not_imported_until_a_macro_needs_them(turnout):
    turnout.write(f"open({str(turnout.folder / 'imported')!r}, 'w')", "home/plugins/eager.py", prelude="")
    result = turnout.run("""
    from airflow.sdk import get_parsing_context

    if get_parsing_context().dag_id in (None, "d"):
        with DAG("d"):
            task(lambda text, **context: text, task_id="echo")("{{ macros.ds_add('2026-01-01', 1) }}")
    """)
    assert result.values == {"echo": "2026-01-02"}
    assert not (turnout.folder / "imported").exists()


WEB = """
from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin
from airflow.www.auth import has_access

class Listener:
    @hookimpl
    def on_starting(self, component): ...

def whisper(text):
    return text.lower()

class Web(AirflowPlugin):
    name = "web"
    macros = [whisper]
    listeners = [Listener()]
    appbuilder_menu_items = [{"name": "Docs", "href": "/docs"}]
"""

IMPORTS_MACROS = """
from airflow import macros
from airflow.macros.web import whisper

with DAG("d"):
    task(lambda: [whisper("A"), macros.web.whisper("B")], task_id="t")()
"""


def test_check_names_the_unused_parts_and_the_rest_works(turnout):
    plugin = turnout.write(WEB, "home/plugins/web.py", prelude="")
    turnout.write("STATE_COLORS = {}", "home/config/airflow_local_settings.py", prelude="")
    path = turnout.add_dag(IMPORTS_MACROS)

    colours, web = json.loads(turnout("check", "--json").stdout)["plugins"]

    assert "STATE_COLORS" in colours["message"]
    assert (web["file"], web["line"]) == (str(plugin), 13)
    assert web["message"] == "web has appbuilder_menu_items, which Turnout does not act on."
    assert "web.py:13: note[unused-plugin-part] in web" in turnout("check", path).stdout
    assert [turnout.rows("plugins")[1][part] for part in ("macros", "listeners")] == [["whisper"], ["Listener"]]
    assert turnout.run(path).values == {"t": ["a", "b"]}


def test_a_broken_plugin_is_one_import_error_until_it_is_mended(turnout):
    def errors():
        rows = json.loads(turnout("dags", "list-import-errors", "-o", "json", exits=None).stdout)
        return {Path(row["filepath"]).name: row["error"] for row in rows}

    turnout.write(f"import flask_appbuilder\n{PLUGIN}", "home/plugins/views.py", prelude="")
    turnout.write("raise SystemExit('not here')", "home/plugins/team/base.py", prelude="")
    turnout.write("import team.base", "home/plugins/team/uses_base.py", prelude="")
    for name in ("one", "two"):
        turnout.add_dag(f"dag = DAG('{name}')", f"{name}.py")

    found = errors()
    assert set(found) == {"views.py", "base.py"}
    assert "pip install flask-appbuilder" in found["views.py"]
    assert len(json.loads(turnout("check", "--json", exits=2).stdout)["import_errors"]) == 2
    assert [dag["dag_id"] for dag in turnout.rows("dags", "list")] == ["one", "two"]

    turnout.write(PLUGIN, "home/plugins/views.py", prelude="")
    assert set(errors()) == {"base.py"}
    shutil.rmtree(turnout.home / "plugins")
    assert errors() == {}
