"""Listeners outside a try: the process that is fed the stream of events, and their import by a DAG process."""
