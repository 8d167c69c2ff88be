"""`run_as_user`: a try's process becomes that user for good, or the try fails."""

import ctypes
import os
import pwd
import sys
import sysconfig
from pathlib import Path

import turnout
from turnout import settings
from turnout.core.errors import UserError

# CAP_KILL, CAP_SETGID and CAP_SETUID. Without the first, the task could not be stopped.
_NEEDED = 1 << 5 | 1 << 6 | 1 << 7
_CAPABILITIES_VERSION_3 = 0x20080522


def account_of(user: str) -> pwd.struct_passwd | None:
    """None if this process is that user already. Raises if it cannot become the user."""
    try:
        account = pwd.getpwnam(user)
    except (KeyError, ValueError):
        raise UserError(f"The task is to run as {user!r}, and this machine has no such user.") from None
    if account.pw_uid == os.geteuid():
        return None
    if not _may_switch():
        raise UserError(
            f"The task is to run as {user}, and Turnout may not switch users. It does not use sudo. Give the "
            "scheduler or worker the capabilities CAP_SETUID, CAP_SETGID and CAP_KILL, start it as root, or send the "
            f"task with `queue` to a worker that runs as {user}."
        )
    return account


def become(account: pwd.struct_passwd) -> None:
    # With another HOME, the default home would be another too.
    os.environ.update(settings.locations())
    os.initgroups(account.pw_name, account.pw_gid)
    os.setregid(account.pw_gid, account.pw_gid)
    os.setreuid(account.pw_uid, account.pw_uid)
    # Only a process that was root loses its capabilities by itself.
    if sys.platform == "linux" and account.pw_uid != 0:
        header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION_3, 0), (ctypes.c_uint32 * 6)()
        if ctypes.CDLL(None, use_errno=True).capset(header, nothing):
            raise OSError(ctypes.get_errno(), "The process cannot give up its capabilities")
    os.environ.update(HOME=account.pw_dir, USER=account.pw_name, LOGNAME=account.pw_name)


def folders_of_code() -> list[str]:
    """If the user cannot read one, a later import from it fails as if the module did not exist."""
    return [sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), os.path.dirname(turnout.__file__)]


def _may_switch() -> bool:
    if sys.platform != "linux":
        return os.geteuid() == 0
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text(errors="replace").splitlines())
    return int(status["CapEff"], 16) & _NEEDED == _NEEDED
