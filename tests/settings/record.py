"""Asks real Airflow about setting_cases.py, and writes answers.json.

PYTHONPATH=tests uv run tests/settings/record.py PYTHON_WITH_AIRFLOW_2 PYTHON_WITH_AIRFLOW_3
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import setting_cases

from turnout import settings

ASK = """
from airflow.configuration import conf

def answer(method, *name):
    try:
        return getattr(conf, method)(*name)
    except Exception:
        return "<error>"

result = [answer(*question) for question in given]
"""
SURVEY = """
import airflow
from airflow.configuration import conf

result = {
    "version": airflow.__version__,
    "defaults": {f"{section}.{key}": conf.get(section, key, fallback=None) for section, key in given},
    "renamed": {".".join(new): ".".join(old[:2]) for new, old in conf.deprecated_options.items()},
    "sensitive": sorted(map(".".join, conf.sensitive_config_values)),
}
"""
FIND = """
import os
try:
    from airflow._shared.module_loading import find_path_from_directory as find
except ImportError:
    from airflow.utils.file import find_path_from_directory as find

result = [
    " ".join(sorted(os.path.relpath(path, folder) for path in find(folder, ".airflowignore", syntax)))
    for syntax, folder in given
]
"""


def ask(python, code, given, case=None):
    with tempfile.TemporaryDirectory() as home:
        env = setting_cases.write_home(Path(home), case or setting_cases.Case([]))
        env |= {"PATH": os.environ["PATH"], "PYTHONPATH": f"{home}/config"}
        script = f"given = {given!r}\n{code}\nimport json\nprint(json.dumps(result))"
        done = subprocess.run([python, "-c", script], env=env, cwd=home, stdout=subprocess.PIPE, text=True, check=True)
        return json.loads(done.stdout.splitlines()[-1].replace(home, "<home>"))


def record(python):
    ours = [(section, key) for section, keys in settings.DEFAULTS.items() if section != "turnout" for key in keys]
    answers = ask(python, SURVEY, ours)
    answers["settings"] = {
        name: ask(python, ASK, each.questions, each) for name, each in setting_cases.SETTINGS.items()
    }
    with tempfile.TemporaryDirectory() as top:
        folders = [(syntax, f"{top}/{number}") for number, (syntax, _) in enumerate(setting_cases.IGNORE_FILES)]
        for (_, folder), (_, files) in zip(folders, setting_cases.IGNORE_FILES, strict=True):
            setting_cases.write_dags(Path(folder), files)
        answers["found"] = dict(zip(map(str, setting_cases.IGNORE_FILES), ask(python, FIND, folders), strict=True))
    return answers


if __name__ == "__main__":
    recorded = dict(zip("23", map(record, sys.argv[1:]), strict=True))
    Path(__file__).with_name("answers.json").write_text(json.dumps(recorded, indent=1) + "\n")
