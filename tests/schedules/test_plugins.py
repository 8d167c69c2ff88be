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
    counting = f"{PLUGIN}\nwith open({str(turnout.folder / 'imports')!r}, 'a') as file:\n    file.write('x')\n"
    turnout.write(counting, "home/plugins/team/words.py", prelude="")
    assert turnout.run(f"import team.words\n{USES_MACROS}").values["known"] == "HI"
    assert (turnout.folder / "imports").read_text() == "x"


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
