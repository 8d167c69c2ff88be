"""What check finds in DAG files, and what it must leave alone."""

import textwrap

import pytest

from turnout.analysis.checks.everything import check
from turnout.analysis.subject import Subject
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.static_analysis.facts import facts_of
from turnout.testing import load

HEAD = """
from airflow.exceptions import AirflowSkipException
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import BranchPythonOperator
from airflow.sdk import TaskGroup

JOIN = "none_failed_min_one_success"

def step(name, rule="all_success"):
    return EmptyOperator(task_id=name, trigger_rule=rule)

@task.branch
def either(params):
    return "a" if params["x"] else "b"

@task.short_circuit
def gate(params):
    return params["x"]

def work(name, rule="all_success"):
    return task(print, task_id=name, trigger_rule=rule)()

def bash(name, command, **more):
    return BashOperator(task_id=name, bash_command=command, **more)

PULL = "echo {{ ti.xcom_pull(%s) }}"

with DAG("d") as dag:
"""


@pytest.fixture
def subject_of(turnout):
    def read(body):
        dag = load(turnout.write(HEAD + textwrap.indent(textwrap.dedent(body), "    ")))
        return Subject(freeze(dag), facts_of(dag))

    return read


SOUND = {
    "a lenient join": 'either() >> [step("a"), step("b")] >> step("join", JOIN)',
    "arms that never meet": """
        either() >> [a := step("a"), b := step("b")]
        [a, config := step("config")] >> step("after_a")
        [b, config] >> step("after_b")
    """,
    "a lenient rule on every task": 'either() >> [step("a", "none_failed"), step("b", "none_failed")]',
    "a short circuit before a join": 'gate() >> [step("a"), step("b")] >> step("join", JOIN)',
    "a teardown": 'step("up").as_setup() >> step("work") >> step("down").as_teardown()',
    "an alert beside a last task": 'step("work") >> [step("alert", "one_failed"), step("publish")]',
    "a group as an arm": """
        with TaskGroup("a") as group:
            [step("one"), step("two")] >> step("both")
        either() >> [group, step("b")] >> step("join", JOIN)
    """,
    "a fallback for a task that shows its skip": """
        @task
        def fetch(params):
            if not params["x"]:
                raise AirflowSkipException
        fetch() >> [step("fallback", "all_skipped"), step("use")]
    """,
    "a fallback for a command that cannot be read": """
        BashOperator(task_id="fetch", bash_command="./fetch ") >> [step("fallback", "all_skipped"), step("use")]
    """,
    "a join that expects None": """
        @task(trigger_rule=JOIN)
        def join(one, other):
            return one if one is not None else other
        arms = [task(print, task_id=name)() for name in "ab"]
        either() >> arms
        join(*arms)
    """,
    "an all_done task that needs the value of the one that failed": """
        @task(trigger_rule="all_done")
        def use(rows):
            return len(rows)
        use(task(list, task_id="fetch")())
    """,
    "an all_done operator of the team's own that needs that value": """
        class Container(BashOperator):
            pass
        Container(task_id="use", bash_command="true", env=task(dict, task_id="secrets")(), trigger_rule="all_done")
    """,
    "an all_done task that sums up failures": """
        @task(trigger_rule="all_done")
        def status(ti):
            if problem := ti.xcom_pull(task_ids="load", key="problem"):
                raise ValueError(problem)
        work("load") >> status()
    """,
    "an all_done task after an empty one": 'step("start") >> task(print, task_id="work", trigger_rule="all_done")()',
    "a short circuit that is told to override rules": """
        @task.short_circuit(ignore_downstream_trigger_rules=True)
        def told(params):
            return params["x"]
        told() >> step("work") >> [step("tidy", "all_done"), step("publish")]
    """,
    "a lenient join of both sides": 'either() >> [step("a"), step("b")] >> work("join", "none_failed")',
    "a lenient task after an optional step": """
        either() >> [a := step("a"), step("b")]
        a >> work("go_on", "none_failed")
    """,
    "a fallback for a side that was not chosen": """
        either() >> [a := step("a"), work("b")]
        a >> work("instead", "all_skipped")
    """,
    "a param that a conf may give": 'bash("t", "echo {{ params.day }}")',
    "a pull from a task far upstream": 'work("a") >> step("between") >> bash("t", PULL % "\'a\'")',
    "pulls from other runs": """
        work("a")
        for number, more in enumerate(["include_prior_dates=True", "dag_id='e'", "run_id='r'", "'e'"]):
            bash(f"t{number}", PULL % f"'a', {more}" + PULL % f"'gone', {more}")
    """,
    "pulls that expect None": """
        work("a")
        bash("t", "echo {{ ti.xcom_pull('a') or ti.xcom_pull('gone') or 0 }} {% raw %}" + PULL % "'x'" + "{% endraw %}")
    """,
    "a lenient rule whose upstream tasks all follow the source": """
        work("a") >> [step("one"), step("two")] >> bash("t", PULL % "'a'", trigger_rule="one_done")
        [dag.get_task(each) for each in ("one", "two", "t")] >> step("end")
    """,
}

FAULTY = {
    "error join-skipped join": 'either() >> [step("a"), step("b")] >> step("join") >> step("tail")',
    "warning join-skipped join": """
        @task.branch
        def pick(params):
            return ["a", "b"] if params["x"] else "a"
        pick() >> [step("a"), step("b")] >> step("join")
    """,
    "error never-runs c": 'either() >> [step("a"), step("b"), step("c")]',
    "error never-runs tail": 'step("work") >> [step("alert", "one_failed"), step("ok")] >> step("tail")',
    "error bad-branch-target g.either": """
        with TaskGroup("g"):
            task.branch(lambda: "a", task_id="either")() >> step("a")
    """,
    "warning failure-hidden tidy": 'step("work") >> [step("tidy", "all_done"), step("alert", "one_failed")]',
    "warning rule-overridden tidy": 'gate() >> step("work") >> [step("tidy", "all_done"), step("publish")]',
    "warning chosen-but-skipped b": '(pick := either()) >> step("a") >> (b := step("b")); pick >> b',
    "warning missing-input join": """
        @task(trigger_rule=JOIN)
        def join(one, other):
            return one + other
        @task
        def a():
            return 1
        either() >> [one := a(), other := step("b")]
        other >> join(one, 1)
    """,
    "warning order-dependent eager": """
        eager = task(print, task_id="eager", trigger_rule="one_success")()
        [gate(), step("other")] >> eager
        [eager, *eager.operator.upstream_list] >> step("end")
    """,
    "warning runs-unchosen inside": """
        either() >> [a := step("a"), b := step("b")]
        [a >> work("inside", "none_failed"), b] >> step("join", JOIN)
    """,
    "warning runs-unchosen inner_join": """
        either() >> [a := step("a"), work("b")]
        a >> task.branch(lambda params: "x" if params else "y", task_id="inner")() >> (arms := [step("x"), step("y")])
        arms >> step("inner_join", "none_failed") >> work("load")
    """,
    "error unknown-name t": 'bash("t", PULL % "task_ids=\'gone\'")',
    "error unknown-name listed": 'work("a") >> bash("listed", PULL % "[\'a\', \'gone\']")',
    "warning unknown-name gated": 'gate() >> bash("gated", PULL % "\'gone\'")',
    "warning unknown-name typo": 'bash("typo", "echo {{ params.regoin }}", params={"region": "eu"})',
    "warning unknown-name code": """
        @task
        def code(ti):
            return ti.xcom_pull(task_ids="gone") + 1
        code()
    """,
    "warning not-upstream beside": 'work("a"), bash("beside", PULL % "\'a\'")',
    "warning not-upstream before": 'bash("before", PULL % "\'a\'") >> work("a")',
    "warning not-upstream eager": """
        (first := [work("a"), work("b")]) >> (eager := bash("eager", PULL % "'a'", trigger_rule="one_success"))
        [*first, eager] >> step("end")
    """,
    "note ignored-argument a": 'EmptyOperator(task_id="a", executor="KubernetesExecutor")',
    "note version-difference pull": """
        @task
        def pull(ti):
            return ti.xcom_pull(key="rows")
        pull()
    """,
}


@pytest.mark.parametrize("body", SOUND.values(), ids=SOUND)
def test_sound_dags_have_no_findings(subject_of, body):
    report = check(subject_of(body))

    assert (report.findings, report.never_runs) == ((), ())


@pytest.mark.parametrize(("expected", "body"), FAULTY.items(), ids=FAULTY)
def test_each_fault_is_one_finding(subject_of, expected, body):
    [finding] = check(subject_of(body)).findings

    assert f"{finding.severity} {finding.code} {finding.task_id}" == expected
    assert finding.where.file.endswith("dag.py")
    assert finding.fix or finding.code == "ignored-argument"


@pytest.mark.parametrize(("other", "is_offered"), [("b", False), ("aside", True)])
def test_a_strict_rule_is_offered_for_a_missing_input_only_if_the_task_could_still_run(subject_of, other, is_offered):
    body = f"""
        @task(trigger_rule=JOIN)
        def join(one, other):
            return one + other
        a, b, aside = (task(lambda: 1, task_id=name)() for name in ("a", "b", "aside"))
        either() >> [a, b]
        join(a, {other})
    """

    [finding] = check(subject_of(body)).findings

    assert (finding.code, "all_success" in finding.fix) == ("missing-input", is_offered)


def test_what_is_not_analysed_names_its_dag_among_several(turnout):
    file = turnout.write("""
        for name in ("one", "two"):
            with DAG(name):
                task.branch(lambda params: params["arm"], task_id="pick")() >> task(print, task_id="a")()
    """)

    assert "in one, what pick can return; in two, what pick can return." in turnout("check", file).stdout


def test_an_unread_branch_proves_no_never_and_says_what_it_assumes(subject_of):
    body = 'task.branch(lambda params: params["arm"], task_id="pick")() >> [step("a"), step("b")] >> step("join")'

    report = check(subject_of(body))

    [finding] = report.findings
    assert (report.never_runs, report.not_analysed) == ((), ("what pick can return",))
    assert finding.code == "join-skipped" and "assumes one arm at a time" in finding.message


# The body of a branch's function, and all that it can return; None where the code must not be trusted to show that.
RETURNS = [
    ('return "a"', {("a",)}),
    ('if x:\n    return ["a", "b"]', {("a", "b"), ()}),
    ('if x:\n    return "a"\nraise ValueError', {("a",)}),
    ('try:\n    x()\n    return "a"\nexcept OSError:\n    return "b"', {("a",), ("b",)}),
    ('def inner():\n    return "b"\nreturn "a"', {("a",)}),
    ('for each in x:\n    return "a"', {("a",), ()}),
    ('return f"arm_{x}"', None),
    ("return x.pick()", None),
    ('arms = ["a"]\nif x:\n    arms.append("b")\nreturn arms', None),
    ('arm = "a"\narm += x\nreturn arm', None),
    ('yield "a"', None),
]


@pytest.mark.parametrize(("code", "results"), RETURNS)
def test_what_a_branch_can_return(subject_of, code, results):
    function = "def pick(x=None):\n" + textwrap.indent(code, "    ")

    branch = subject_of(f'{function}\nBranchPythonOperator(task_id="pick", python_callable=pick)').branches["pick"]

    assert ({each.names for each in branch.results} if branch.is_complete else None) == results


@pytest.mark.parametrize(
    ("function", "uses_dates"),
    [("lambda ds: ds", True), ('lambda **context: context["ds"]', True), ("lambda: ds", False)],
)
def test_a_global_with_the_name_of_a_date_is_no_use_of_dates(turnout, function, uses_dates):
    source = f"""
        from airflow.decorators import task
        from airflow.models import DAG

        ds = "a data set"
        with DAG("d", schedule="@daily", catchup=False):
            task({function}, task_id="t")()
    """

    assert facts_of(load(turnout.write(source, prelude=""))).left_to_dialect == ("schedule",) * uses_dates


def test_a_providers_operator_skips_itself_only_if_it_is_set_to(turnout, monkeypatch):
    library = """
        from airflow.exceptions import AirflowSkipException
        from airflow.models import BaseOperator

        class ContainerSkipped(AirflowSkipException): ...

        class Container(BaseOperator):
            def __init__(self, skip_on_exit_code=(), **kwargs):
                super().__init__(**kwargs)
                self.skip_on_exit_code = skip_on_exit_code

            def execute(self, context):
                if self.wait() in self.skip_on_exit_code:
                    raise ContainerSkipped

        class Empty(BaseOperator):
            def execute(self, context):
                raise AirflowSkipException

        class Dbt(BaseOperator):
            skip_exit_code = 99

            def execute(self, context):
                if self.wait() == self.skip_exit_code:
                    raise AirflowSkipException
    """
    monkeypatch.syspath_prepend(turnout.write(library, "site-packages/some_containers.py", prelude="").parent)
    source = """
        from some_containers import Container, Dbt, Empty

        with DAG("d"):
            Container(task_id="plain"), Container(task_id="set", skip_on_exit_code=[3]), Empty(task_id="always")
            Dbt(task_id="dbt")
    """

    tasks = facts_of(load(turnout.write(source))).tasks

    skips = {name: task.self_skip.name for name, task in tasks.items()}
    assert skips == {"plain": "UNKNOWN", "set": "SHOWN", "always": "SHOWN", "dbt": "UNKNOWN"}


SKIPS_IF = [
    ("self.skips", "", False),
    ("self.skips", "skips=True", True),
    ("self.skips", "skips='{{ params.x }}'", True),
    ("self.skips and not self.rows()", "", False),
    ("self.skips or not self.rows()", "", True),
    ("not self.skips", "skips=True", False),
    ("self.skips == 'empty'", "skips='never'", False),
    ("self.skips == 'empty'", "skips='empty'", True),
    ("self.skips is not None", "", False),
    ("self.rows() in self.skips", "skips=[]", False),
    ("self.rows() in self.skips", "skips=[3]", True),
    ("self.found is None", "", True),
    ("self.found", "", True),
]


@pytest.mark.parametrize(("test", "given", "skips"), SKIPS_IF)
def test_an_operator_skips_itself_only_if_its_settings_allow(subject_of, test, given, skips):
    body = f"""
        class Load(EmptyOperator):
            def __init__(self, skips=None, **kwargs):
                super().__init__(**kwargs)
                self.skips, self.found = skips, None
            def rows(self):
                self.found = input()
        class Within(Load):
            def execute(self, context):
                if {test}:
                    raise AirflowSkipException
        class After(Load):
            def execute(self, context):
                if not ({test}):
                    return
                raise AirflowSkipException
        Within(task_id="within", {given}), After(task_id="after", {given})
    """

    assert [task.self_skip == "shown" for task in subject_of(body).facts.tasks.values()] == [skips, skips]


def test_a_function_skips_its_task_only_if_it_can_raise_the_skip(subject_of):
    body = """
        @task
        def load(ti=None, may_skip=False):
            if ti and may_skip:
                raise AirflowSkipException
        @task
        def passes_on():
            try:
                input()
            except AirflowSkipException:
                raise
        load.override(task_id="off")(), load.override(task_id="on")(may_skip=True), passes_on()
        dag.default_args["soft_fail"] = True
        BashOperator.partial(task_id="no_sensor").expand(bash_command=["true"])
    """

    assert [name for name, task in subject_of(body).facts.tasks.items() if task.self_skip == "shown"] == ["on"]


PARAMS = {
    "{{ params.day }} {{ params['hour'] }} {{ params.region }} {{ params.own }}": ["day", "hour"],
    "{% if params.day %}{{ params.hour }}{% endif %}": ["day"],
    "{{ params.get('day') }} {{ params.items() }} {{ params.day | default(1) }} {{ params.day is defined }}": [],
    "{{ params.day if 'day' in params else 0 }} {# {{ params.day }} #} {{ task.params.day }}": [],
    "{% set params = {'day': 1} %}{{ params.day }}": [],
    "{{ params.day": [],
    "script.sh": ["in_file"],
    "absent.sh": [],
}


def test_included_templates_are_read_under_the_conditions_of_the_include(turnout, subject_of):
    turnout.write("{{ params.inner }} {% include 'outer.sh' %}", "inner.sh", prelude="")
    turnout.write("{% include 'inner.sh' %} {% include 'absent.sh' ignore missing %}", "outer.sh", prelude="")
    body = """
        BashOperator(task_id="plain", bash_command="outer.sh")
        BashOperator(task_id="guarded", bash_command="{% if ds %}{% include 'inner.sh' %}{% endif %}")
    """

    tasks = subject_of(body).facts.tasks.values()

    assert [[each.name for each in task.unknown_params] for task in tasks] == [["inner"], []]


def test_a_helper_that_is_looked_up_by_its_name_may_skip(turnout, subject_of, monkeypatch):
    monkeypatch.syspath_prepend(turnout.write("def load(): ...", "looked_up.py", prelude="").parent)
    body = """
        import looked_up
        task(lambda: looked_up.load(), task_id="named")()
        task(lambda ds: getattr(looked_up, ds)(), task_id="by_text")()
    """

    assert [task.self_skip.name for task in subject_of(body).facts.tasks.values()] == ["NO", "UNKNOWN"]


def test_a_persons_branch_is_mended_in_its_options(subject_of):
    body = """
        from airflow.providers.standard.operators.hitl import HITLBranchOperator as Ask
        Ask(task_id="one", subject="?", options=["alpah"]) >> step("alpha")
        Ask(task_id="two", subject="?", options=["B"], options_mapping={"B": "btea"}) >> step("beta")
    """

    assert [each.fix for each in check(subject_of(body)).findings] == [
        "in its options, write 'alpha' in place of 'alpah'",
        "in its options_mapping, write 'beta' in place of 'btea'",
    ]


def test_the_params_that_a_scheduled_run_cannot_do_without(turnout):
    turnout.write("echo {{ params.in_file }}", "script.sh", prelude="")
    source = f"""
        from airflow.providers.standard.operators.bash import BashOperator

        with DAG("d", schedule="@daily", params={{"region": "eu"}}):
            for number, command in enumerate({list(PARAMS)!r}):
                BashOperator(task_id=f"t{{number}}", bash_command=command, params={{"own": 1}})
    """
    dag = load(turnout.write(source))
    facts = facts_of(dag)

    found = check(Subject(freeze(dag), facts)).findings

    assert [[each.name for each in task.unknown_params] for task in facts.tasks.values()] == list(PARAMS.values())
    assert [(each.severity, each.task_id, each.takes_along) for each in found] == [
        ("error", "t0", ("t1",)),
        ("error", "t0", ()),
        ("error", "t6", ()),
    ]
