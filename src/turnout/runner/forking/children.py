"""The loop of the fork server and of a DAG process: it forks on request, and reports how each child exited."""

import contextlib
import gc
import itertools
import os
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Callable

from turnout.runner import signals
from turnout.runner.forking import huge_pages
from turnout.runner.ipc.channel import Closed
from turnout.runner.ipc.connection import SupervisorConnection
from turnout.runner.ipc.protocol import Exited, Fork, Forked

# After this many forks, copying small pages has cost about as much as moving to huge pages does.
_FORKS_BEFORE_GATHERING = 16


def serve(connection: SupervisorConnection, before_fork: Callable[[Fork], object]) -> SupervisorConnection | None:
    """Returns the child's connection in each child. In the parent, returns None when the supervisor disconnects."""
    # A garbage collection in a child would touch every object, and so copy every memory page.
    gc.freeze()
    flush_streams()
    channel, children, sockets = connection.channel, dict[int, int](), deque[int]()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # Unlike select(), poll() takes a descriptor of any number.
    poller = select.poll()
    poller.register(woken, select.POLLIN)
    poller.register(channel.descriptor, select.POLLIN)
    forks = itertools.count()
    with contextlib.suppress(Closed):
        while True:
            while channel.inbox:
                message, descriptor = channel.inbox.popleft(), sockets.popleft()
                assert isinstance(message, Fork)
                before_fork(message)
                if next(forks) == _FORKS_BEFORE_GATHERING:
                    huge_pages.gather()
                if (pid := _fork()) == 0:
                    signal.set_wakeup_fd(-1)
                    signals.handle(signal.SIGCHLD, signals.DEFAULT)
                    channel.close()
                    for inherited in (woken, wake, *sockets):
                        os.close(inherited)
                    return SupervisorConnection(descriptor)
                os.close(descriptor)
                if pid:
                    children[pid] = message.child
                channel.send(Forked(message.child, pid) if pid else Exited(message.child, None))
            for ready, _ in poller.poll():
                if ready == woken:
                    os.read(woken, 4096)
                    for exited in _reap(children):
                        channel.send(exited)
                else:
                    channel.read(sockets)
    _wait_for_children(children)
    return None


def done_in_child(work: Callable[[], object]) -> bool:
    """Runs `work` in a forked child, waits for it, and returns whether it succeeded."""
    if (pid := _fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return pid is not None and os.waitpid(pid, 0)[1] == 0


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        # User code may have closed or replaced any of them.
        try:
            stream.flush()  # type: ignore[union-attr]
        except Exception:
            continue


def _fork() -> int | None:
    try:
        pid = os.fork()
    except OSError as error:
        print(f"No process can be started: {error}", file=sys.stderr)
        return None
    # Both parent and child set the process group, so that it exists before either of them relies on it.
    with contextlib.suppress(OSError):
        os.setpgid(pid, 0)
    return pid


def _reap(children: dict[int, int]) -> list[Exited]:
    exited = []
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] in children:
                exited.append(Exited(children.pop(ended[0]), os.waitstatus_to_exitcode(ended[1])))
    return exited


def _wait_for_children(children: dict[int, int]) -> None:
    """Waits up to a second for idle children to exit. In a container with no init, nobody else would reap them."""
    deadline = time.monotonic() + 1
    while _reap(children) or (children and time.monotonic() < deadline):
        time.sleep(0.001)
