def test_the_newest_snowflake_provider_is_the_one_installed(turnout, use_environment):
    """It needs an older SQLAlchemy than the newest, and an installer would rather pick an older provider."""
    use_environment("newest", "apache-airflow-providers-snowflake", "apache-airflow-providers-databricks")

    releases = {row["package_name"]: row["version"] for row in turnout.rows("providers", "list")}

    assert tuple(map(int, releases["apache-airflow-providers-snowflake"].split(".")[:2])) >= (6, 20)
    assert turnout.run('with DAG("one"): task(lambda: 1, task_id="one")()').values == {"one": 1}
