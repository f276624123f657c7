"""Runs a command as a container's init process does: when the command ends, its children are killed.

Usage: supervisor.py FOLDER [COMMAND...]. Unless it is empty, FOLDER is what the command sees at /opt/ml.
A command that starts in / gets one of its own to write to, which is kept beside FOLDER.

A `T` on standard input sends the command SIGTERM, and an `I` SIGINT. Any other byte sends SIGKILL, and so does the end
of the input. That ends the command if the local cloud is killed.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _UNBINDABLE, _PRIVATE = 0x1000, 0x4000, 0x20000, 0x40000


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")


def _mount(source: Path | str, target: Path | str, flags: int, kind: bytes | None = None) -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None)


def _show_at_opt_ml(folder: str) -> None:
    """Mount `folder` at /opt/ml, in a private mount namespace that other processes do not see."""
    user, group = os.getuid(), os.getgid()
    try:
        _call("unshare", _NEW_MOUNTS)
    except OSError:
        _call("unshare", _NEW_USERS | _NEW_MOUNTS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    _mount("none", "/", _RECURSIVE | _PRIVATE)
    if not Path("/opt/ml").is_dir():
        # Only a new /opt has room for a mount point. The interpreter may live in the old one, so all of that stays.
        old = Path(f"/proc/self/fd/{os.open('/opt', os.O_RDONLY)}")
        _mount("tmpfs", "/opt", 0, b"tmpfs")
        _show_entries(old, Path("/opt"))
        Path("/opt/ml").mkdir()
    _mount(folder, "/opt/ml", _BIND | _RECURSIVE)


def _show_entries(old: Path, folder: Path) -> None:
    for entry in old.iterdir():
        new = folder / entry.name
        if entry.is_symlink():
            new.symlink_to(entry.readlink())
        else:
            (new.mkdir if entry.is_dir() else new.touch)()
            _mount(entry, new, _BIND | _RECURSIVE)


def _enter_own_root(root: Path) -> None:
    """AWS's scripts unpack a model into "." or "..", and both are / there."""
    root.mkdir()
    _mount(root, root, _BIND)
    _mount("none", root, _UNBINDABLE)  # Otherwise it would show up again below itself.
    _show_entries(Path("/"), root)
    os.chroot(root)
    os.chdir("/")


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _forward_signals(leader: int) -> None:
    while number := {b"T": signal.SIGTERM, b"I": signal.SIGINT}.get(os.read(0, 1)):
        _signal_group(leader, number)
    _signal_group(leader, signal.SIGKILL)


def _children() -> list[int]:
    """On Linux, this includes processes that left the command's group, once their parents are gone."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found


def main() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A cloud that a script started with `&` ignores SIGINT. The command must not inherit that.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    folder, *words = sys.argv[1:]
    try:
        if folder:
            _show_at_opt_ml(folder)
            if words and Path.cwd() == Path("/"):
                _enter_own_root(Path(f"{folder}-root"))
        if not words:
            return
        command = subprocess.Popen(words, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        sys.exit(str(error))
    threading.Thread(target=_forward_signals, args=(command.pid,), daemon=True).start()
    code = command.wait()
    _signal_group(command.pid, signal.SIGKILL)
    while orphans := _children():
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    sys.exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
