"""Settings and ignore files to put to Airflow. settings/record.py writes its answers to settings/answers.json."""

from typing import NamedTuple

CONN = ("get", "database", "sql_alchemy_conn")
ENV, OLD_ENV = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "AIRFLOW__CORE__SQL_ALCHEMY_CONN"
# Airflow looks at this URL as it starts, so each value is one that it accepts.
URL = "postgresql://db/"

BACKEND = """
from airflow.secrets import BaseSecretsBackend

class Backend(BaseSecretsBackend):
    def get_config(self, key):
        print("noise")
        return None if key == "absent" else f"postgresql://db/{key}"
"""
WITH_BACKEND = {"AIRFLOW__SECRETS__BACKEND": "vault.Backend"}


class Case(NamedTuple):
    # Each is a method of `conf`, a section and a key.
    questions: list[tuple[str, ...]]
    file: str = ""
    env: dict[str, str] = {}  # noqa: RUF012


# Every way to give a secret, in the order that Airflow is expected to prefer them: where, the name, and the text.
_WAYS = {
    "variable": ("env", ENV, URL),
    "variable_cmd": ("env", f"{ENV}_CMD", f"printf {URL}"),
    "variable_secret": ("env", f"{ENV}_SECRET", ""),
    "old_variable": ("env", OLD_ENV, URL),
    "old_variable_cmd": ("env", f"{OLD_ENV}_CMD", f"printf {URL}"),
    "file": ("database", "sql_alchemy_conn", URL),
    "old_file": ("core", "sql_alchemy_conn", URL),
    "file_cmd": ("database", "sql_alchemy_conn_cmd", f"printf {URL}"),
    "old_file_cmd": ("core", "sql_alchemy_conn_cmd", f"printf {URL}"),
    "file_secret": ("database", "sql_alchemy_conn_secret", ""),
}


def _given_in(ways):
    def lines(where):
        return {_WAYS[way][1]: _WAYS[way][2] + way for way in ways if _WAYS[way][0] == where}

    file = "".join(
        f"[{section}]\n" + "".join(f"{key} = {text}\n" for key, text in lines(section).items())
        for section in ("core", "database")
    )
    return Case([CONN], file, WITH_BACKEND | lines("env"))


def _team(method, lines, env={}):  # noqa: B006
    keys = [line.partition("=")[0].strip() for line in lines if not line.startswith((" ", "#", ";"))]
    return Case([(method, "team", key) for key in keys], "\n".join(["[team]", *lines]), env)


SETTINGS = {f"{way} and all after it": _given_in(list(_WAYS)[place:]) for place, way in enumerate(_WAYS)} | {
    "an empty variable": Case(
        [("get", "core", "fernet_key"), ("get", "operators", "default_owner")],
        "[core]\nfernet_key = file\n[operators]\ndefault_owner = file",
        {"AIRFLOW__CORE__FERNET_KEY": "", "AIRFLOW__OPERATORS__DEFAULT_OWNER": ""},
    ),
    "an empty secret and a command": Case(
        [("get", "core", "fernet_key")], "[core]\nfernet_key =\nfernet_key_cmd = printf key"
    ),
    "a command for what is no secret": Case(
        [("get", "core", "parallelism")], "[core]\nparallelism_cmd = printf 1", {"AIRFLOW__CORE__PARALLELISM_CMD": "a"}
    ),
    "commands": Case(
        [("get", "smtp", "smtp_password"), ("get", "webserver", "secret_key"), ("get", "sentry", "sentry_dsn")],
        "[smtp]\nsmtp_password_cmd = printf %%s-%%s '$WORD' '~'\n[webserver]\nsecret_key_cmd = printf 'a b'",
        {"WORD": "no", "AIRFLOW__SENTRY__SENTRY_DSN_CMD": "printf %s $WORD"},
    ),
    "a command that fails": Case([("get", "smtp", "smtp_password")], "[smtp]\nsmtp_password_cmd = false"),
    "a secret that the backend lacks": Case(
        [("get", "smtp", "smtp_password")],
        "[smtp]\nsmtp_password = file",
        WITH_BACKEND | {"AIRFLOW__SMTP__SMTP_PASSWORD_SECRET": "absent"},
    ),
    "interpolation": _team(
        "get",
        ["percent = p%%40ss", "root = /srv/%%", "data = %(root)s/data", "deep = %(data)s/x", "format = %%(root)s"],
    ),
    "a lone percent sign": _team("get", ["password = p%40ss"]),
    "a percent sign in a variable": Case([("get", "team", "a")], env={"AIRFLOW__TEAM__A": "%%(b)s"}),
    "the default section": Case(
        [("get", "team", "root"), ("get", "team", "data")], "[DEFAULT]\nroot = /srv\n[team]\ndata = %(root)s/data"
    ),
    "expansion": _team(
        "get",
        ["plain = $A/x", "braces = ${A}x", "unset = $UNSET", "twice = $B", "home = ~/x", "inner = a~/x", "both = $C"],
        {"A": "a", "B": "$A", "C": "~/c"},
    ),
    "expansion in a variable and in our own settings": Case(
        [("get", "operators", "default_owner"), ("get", "email", "from_email"), ("getint", "core", "parallelism")],
        "[email]\nfrom_email = ~/$A\n[core]\nparallelism = ${N}",
        {"AIRFLOW__OPERATORS__DEFAULT_OWNER": "~/$A", "A": "a", "N": "7"},
    ),
    "text": _team(
        "get",
        [
            "hash = a # b",
            "semicolon = a ; b",
            'quoted = "a"',
            "# no = 1",
            "; no = 1",
            "equals = a=b",
            "long = a",
            "  b",
        ],
    ),
    "a key in capitals": _team("get", ["UPPER = a"]),
    "a section with capitals": Case([("getsection", "team")], "[team]\nHTTP_PROXY = a\nlower = b"),
    "booleans": _team("getboolean", ["a = False # off", "b = T", "c = 1", "d = true#on", "e = f", "f = 2", "g ="]),
    "a boolean of our own": Case(
        [("getboolean", "core", "dags_are_paused_at_creation")], "[core]\ndags_are_paused_at_creation = False  # ours"
    ),
    "whole numbers": _team("getint", ["a = 16", "b = 16.0", "c = 16.5", "d = 16 # slots", "e = 1_000", "f = inf"]),
    "a section": Case(
        [("getsection", "team")],
        '[team]\nwhole = 3\nreal = 30.0\noff = False\non = t\nyes = yes\njson = {"a": 1}\nescaped = 5%%',
        {"AIRFLOW__TEAM__WHOLE": "4", "AIRFLOW__TEAM__MORE": "0.5"},
    ),
    "old names": Case(
        [
            ("get", "core", "max_active_tasks_per_dag"),
            ("get", "core", "dag_concurrency"),
            ("get", "core", "default_pool_task_slot_count"),
            ("get", "core", "sensitive_var_conn_names"),
            ("getboolean", "core", "hide_sensitive_var_conn_fields"),
            ("get", "logging", "base_log_folder"),
            ("get", "logging", "logging_level"),
            ("get", "operators", "default_queue"),
            ("get", "database", "sql_alchemy_schema"),
            ("get", "kubernetes_executor", "namespace"),
        ],
        "[core]\ndag_concurrency = 3\nnon_pooled_task_slot_count = 4\nbase_log_folder = ~/old\nlogging_level = ERROR\n"
        "sql_alchemy_schema = etl\n[admin]\nsensitive_variable_fields = pin\nhide_sensitive_variable_fields = False\n"
        "[celery]\ndefault_queue = etl\n[kubernetes]\nnamespace = etl",
    ),
    "names that Airflow 3 changed": Case(
        [("get", "api", key) for key in ("host", "port", "base_url")] + [("get", "dag_processor", "refresh_interval")],
        "[webserver]\nweb_server_host = ::1\nweb_server_port = 81\nbase_url = http://a\n"
        "[scheduler]\ndag_dir_list_interval = 5",
    ),
    "an old variable and a new name in the file": Case(
        [("get", "core", "max_active_tasks_per_dag"), ("get", "api", "port")],
        "[core]\nmax_active_tasks_per_dag = 1\n[api]\nport = 1",
        {"AIRFLOW__CORE__DAG_CONCURRENCY": "2", "AIRFLOW__WEBSERVER__WEB_SERVER_PORT": "2"},
    ),
    "both names in the file": Case(
        [("get", "core", "max_active_tasks_per_dag"), ("get", "core", "dag_concurrency")],
        "[core]\ndag_concurrency = 2\nmax_active_tasks_per_dag = 1",
    ),
}

DAG_FILES = [
    "a.py",
    "a_test.py",
    "old.py",
    "old/a.py",
    "old/keep.py",
    "old/deep/a.py",
    "older/a.py",
    "team/a.py",
    "team/a_test.py",
    "team/old/a.py",
]
# The syntax, and the text of the ignore file in each folder.
IGNORE_FILES = [
    *(("regexp", {"": text}) for text in ["^old$", "old$", "old/", "old", "^old/$", r"_test\.py$ # tests", "team/a"]),
    ("regexp", {"": "*.pyc\n^older$"}),
    ("regexp", {"team": "^old$"}),
    ("regexp", {"team": "^team/old$"}),
    *(
        ("glob", {"": text})
        for text in ["old", "old/", "/old", "old*", "*_test.py  # tests", "team/*.py", "**/old/a.py"]
    ),
    *(("glob", {"": text}) for text in ["old/*\n!old/keep.py", "old/\n!keep.py", "*\n!team/\n!a.py", "*.py\n!old"]),
    ("glob", {"": "old/**\n!old/keep.py"}),
    ("glob", {"": "*_test.py", "team": "!a_test.py"}),
    ("glob", {"team": "/old"}),
]


def write_home(home, case):
    """Returns the environment. The file is not in the home, so that AIRFLOW_CONFIG is tried too."""
    (home / "config").mkdir(parents=True)
    (home / "config/vault.py").write_text(BACKEND)
    (home / "team.cfg").write_text(case.file)
    places = {"HOME": home, "AIRFLOW_HOME": home, "AIRFLOW_CONFIG": "$AIRFLOW_HOME/team.cfg"}
    return {name: str(value) for name, value in places.items()} | case.env


def write_dags(folder, ignore_files):
    for name in DAG_FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    for name, text in ignore_files.items():
        (folder / name / ".airflowignore").write_text(text)
