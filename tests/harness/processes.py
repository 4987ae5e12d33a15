"""Ends whatever the tests started, however they ended and whatever it did to detach itself."""

import contextlib
import ctypes
import os
import signal
from pathlib import Path

from harness import wait_for

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans():
    """From now on, a descendant whose parent exits becomes a child of this process, not of init."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl(PR_SET_CHILD_SUBREAPER)")


def children():
    """The ids of this process's children, including those that have exited and not been reaped."""
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            parent = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                found.add(int(pid))
    return found


def kill_descendants():
    """
    Kills and reaps the children, which hands their children to this process, until none is left.
    Only children are signalled, since their ids cannot be used again before they are reaped.
    """

    def none_left():
        pids = children()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, os.WNOHANG)
        return not pids

    wait_for(none_left, "killed processes to exit", every=0.005)


def reset_signals():
    """
    Gives children the default action for the signals that tests send. A shell starts background
    jobs with SIGINT ignored, nohup ignores SIGHUP, and both pass through exec, which a handler does
    not. A signal that would have killed this process raises KeyboardInterrupt, so clean-up runs.
    """
    signals = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT]
    for number in signals:
        if number != signal.SIGINT and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
        else:
            signal.signal(number, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)
