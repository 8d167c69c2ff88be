def test_a_provider_that_reads_a_setting_while_it_is_imported(turnout):
    """As cosmos does, up to 1.10."""
    options = {"config": {"early": {"options": {"size": {"default": "7"}}}}}
    for name, text in {
        "early/__init__.py": f"from airflow.configuration import conf\n"
        f"conf.get('early', 'other', fallback=None)\ninfo = lambda: {options}",
        "early-1.dist-info/METADATA": "Name: early\nVersion: 1",
        "early-1.dist-info/entry_points.txt": "[apache_airflow_provider]\nprovider_info = early:info",
    }.items():
        turnout.write(text, f"site/{name}", prelude="")
    turnout.env["PYTHONPATH"] = str(turnout.folder / "site")
    done = turnout("-c", "import early; print(early.conf.get('early', 'size'))", program="python")
    assert (done.stdout, done.stderr) == ("7\n", "")
