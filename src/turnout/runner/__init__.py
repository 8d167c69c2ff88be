"""The processes that user code runs in.

    scheduler ── fork server ── DAG process (one per DAG file) ── task, callback or triggers

The scheduler or a worker starts the fork server, and each of the others is forked from the one on its left.
Every one has its own socket straight to that scheduler or worker, which is its supervisor.
"""
