"""The program that a script starts. Its standard input is a socket, over which the script hands it connections."""

import contextlib
import gc
import os
import signal
import socket
import sys
import traceback
from typing import NoReturn

import msgspec

from turnout import settings
from turnout.core.errors import AlreadyExists, UserError
from turnout.operations.scripts import handlers
from turnout.runner.ipc.channel import Channel, Closed
from turnout.runner.ipc.protocol import InvalidMessage
from turnout.runner.ipc.script_protocol import Call, FromScript, Reply, ScriptRequest, Surroundings, decode_from_script


def main() -> NoReturn:
    door = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gc.freeze()
    # The kernel then reaps the children.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while handed_over := socket.recv_fds(door, 1, 1)[1]:
        if os.fork() == 0:
            door.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            _serve(handed_over[0])
        os.close(handed_over[0])
    # Whoever reads the script's standard error waits for this process too.
    os._exit(0)


def _serve(descriptor: int) -> NoReturn:
    os.set_inheritable(descriptor, False)
    script = Channel(descriptor, decode_from_script)
    try:
        while True:
            match script.receive():
                case Surroundings() as surroundings:
                    _adopt(surroundings)
                case Call(request):
                    script.send(_reply(request, script))
                case InvalidMessage(problem):
                    script.send(Reply(error=problem))
    except (Closed, KeyboardInterrupt):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(0)


def _adopt(surroundings: Surroundings) -> None:
    os.environb.clear()
    os.environb.update(surroundings.environment)
    if surroundings.folder:
        with contextlib.suppress(OSError):
            os.chdir(surroundings.folder)
    settings.in_config_file().clear()
    settings.in_config_file().update({(section, key): value for section, key, value in surroundings.config})


def _reply(request: ScriptRequest, script: Channel[FromScript]) -> Reply:
    try:
        return Reply(msgspec.Raw(msgspec.msgpack.encode(handlers.handle(request, script))))
    except UserError as error:
        return Reply(error=str(error), is_duplicate=isinstance(error, AlreadyExists))
    except Closed:
        raise
    except Exception as error:
        # User code chose the arguments, and a test runner may be hiding our standard error.
        return Reply(error=f"{type(request).__name__} cannot be answered: {error!r}")


if __name__ == "__main__":
    main()
