"""Schemathesis sends what the OpenAPI document allows, and what it forbids."""

import os
import subprocess

import pytest
from harness import BIN
from served import Site

EXAMPLES = os.environ.get("TEST_FUZZ_EXAMPLES", "6")

# Made-up names end at a 404, so most requests name things that exist.
CONFIG = """
[dictionaries.dags]
values = ["hidden"]
[dictionaries.runs]
values = ["kept"]
[dictionaries.tasks]
values = ["broken", "after"]
[parameters]
"path.dag_id" = { dictionary = "dags", probability = 0.85 }
"path.run_id" = { dictionary = "runs", probability = 0.85 }
"path.task_id" = { dictionary = "tasks", probability = 0.85 }
"""


@pytest.mark.slow
def test_no_request_is_a_server_error(tmp_path):
    site = Site(tmp_path)
    try:
        site.serve().finished("hidden", "kept")
        (tmp_path / "schemathesis.toml").write_text(CONFIG)
        command = [BIN / "schemathesis", "run", f"{site.address}/openapi.json", "--checks", "not_a_server_error"]
        command += ["--header", f"Authorization: Bearer {site.token('admin')}", "--phases", "fuzzing"]
        # Deleting the run would leave the routes after it with nothing to find.
        command += ["--exclude-operation-id", "delete_run", "--max-examples", EXAMPLES, "--seed", "1"]
        command += ["--suppress-health-check", "all", "--generation-database", "none", "--no-color"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert site.sql("SELECT count(*) FROM turnout_actions WHERE run_id = 'kept'")[0][0] > 1
    finally:
        site.close()
