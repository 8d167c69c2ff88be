"""The processes that user code runs in.

    scheduler ── base ── host (one per DAG file) ── task, callback or triggers

Each is forked from the one on its left, and has its own socket straight to the scheduler.
"""
