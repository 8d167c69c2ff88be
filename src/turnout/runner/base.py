"""The base process, and the life of everything that is forked from it."""

import atexit
import contextlib
import importlib
import os
import signal
import sys
import traceback
from typing import NoReturn

import msgspec

from turnout import compat
from turnout.core.records import XComRecord
from turnout.runner import forking, jobs, loading, logs
from turnout.runner.channel import Closed
from turnout.runner.protocol import Load, Work
from turnout.runner.uplink import Uplink
from turnout.sdk import link
from turnout.sdk.dag import DAG


def main(descriptor: int, given: DAG | None = None) -> NoReturn:
    """Every process of the tree leaves through here, by os._exit: what it has inherited is not its own to clean up."""
    status = 0
    try:
        with contextlib.suppress(Closed):
            _prepare()
            _live(Uplink(descriptor), given)
        atexit._run_exitfuncs()
    except BaseException:
        status = 1
        traceback.print_exc()
    finally:
        forking.flush_streams()
        os._exit(status)


def _prepare() -> None:
    atexit._clear()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    logs.configure()
    compat.install()
    # Nearly every DAG file needs these.
    importlib.import_module("turnout.sdk.public")
    importlib.import_module("turnout.sdk.decorators.operators")
    # msgspec studies a type when it first meets it. Once here spares every task that pulls a value.
    msgspec.convert([], list[XComRecord])


def _live(own: Uplink, given: DAG | None) -> None:
    dags: loading.Dags = {}
    while uplink := forking.serve(own):
        atexit._clear()
        link.connect(uplink.ask)
        job = uplink.channel.receive()
        if not isinstance(job, Load):
            assert isinstance(job, Work)
            return jobs.do(job, uplink, dags, given)
        dags, loaded = loading.load(job.file, given)
        forking.flush_streams()
        uplink.send(loaded)
        if loaded.error or loaded.unforkable:
            return None
        loading.warm(dags.values())
        own = uplink
    return None


if __name__ == "__main__":
    main(int(sys.argv[1]))
