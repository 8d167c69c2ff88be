"""Faults of every kind, in a seeded order, beside DAGs whose work is checked afterwards.

`tests/scheduler/test_chaos.py` runs a few, and `benchmarks/long_chaos.py` a thousand.
"""
