"""Extra links, where the pages' tests do not reach: providers, mapped tasks, and which tasks import a plugin."""

import json

import pytest

PLUGIN = """
from airflow.plugins_manager import AirflowPlugin
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import BaseOperatorLink

class Shell(BaseOperatorLink):
    name = "Shell"
    operators = [BashOperator]

    def get_link(self, operator, *, ti_key):
        return f"/{operator.bash_command.split()[-1]}/{ti_key.map_index}"

class Links(AirflowPlugin):
    name = "links"
    operator_extra_links = [Shell()]
"""

MAPPED = """
import sys
from airflow.providers.standard.operators.bash import BashOperator

with DAG("d"):
    BashOperator.partial(task_id="say").expand(bash_command=["echo a", "echo b"])
    task(lambda: note("shell_links" in sys.modules), task_id="plain")()
"""


def links_of(turnout):
    rows = turnout.sql("SELECT task_id, map_index, value FROM turnout_xcoms WHERE key = '_extra_links'")
    return {(task_id, index): json.loads(value) for task_id, index, value in rows}


@pytest.mark.deployment
def test_only_the_tasks_that_a_plugin_has_links_for_import_it(turnout):
    (turnout.home / "plugins").mkdir(parents=True)
    (turnout.home / "plugins/shell_links.py").write_text(PLUGIN)
    turnout.run(MAPPED)
    assert links_of(turnout) == {("say", 0): {"Shell": "/a/0"}, ("say", 1): {"Shell": "/b/1"}}
    assert turnout.notes == ["False"]


@pytest.mark.deployment
def test_a_providers_link_reads_what_its_operator_has_left(turnout):
    turnout.run("""
from airflow.providers.amazon.aws.links.glue import GlueJobRunDetailsLink
from airflow.sdk import BaseOperator

class Glue(BaseOperator):
    @property
    def operator_extra_links(self):
        return (GlueJobRunDetailsLink(),)

    def execute(self, context):
        where = {"region_name": "eu-west-1", "aws_partition": "aws"}
        GlueJobRunDetailsLink.persist(context, self, job_name="nightly", job_run_id="jr_1", **where)

with DAG("d"):
    Glue(task_id="job")
""")
    [address] = links_of(turnout)["job", -1].values()
    assert address.startswith("https://console.aws.amazon.com/gluestudio/")
    assert address.endswith("/job/nightly/run/jr_1")
