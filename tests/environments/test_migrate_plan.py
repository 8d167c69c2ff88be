def test_airflow_has_posted_three_days(filled):
    assert filled.ledger.read_text().splitlines() == [
        "2024-01-01 10 none",
        "2024-01-02 20 2024-01-01",
        "2024-01-03 30 2024-01-02",
    ]
