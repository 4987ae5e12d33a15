"""Waits for a lock and for a timer by turns, and prints the nanoseconds spent in each."""

import sys
import threading
import time

lock = threading.Lock()


def wait_for_lock():
    lock.acquire(timeout=0.061)


def wait_for_timer():
    time.sleep(0.043)


def wait_for_input():
    print("waiting", flush=True)
    sys.stdin.read()


def main(seconds):
    spent = {wait_for_lock: 0, wait_for_timer: 0}
    lock.acquire()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for wait in spent:
            start = time.monotonic_ns()
            wait()
            spent[wait] += time.monotonic_ns() - start
    for wait, ns in spent.items():
        print(wait.__name__, 0, 0, ns)


if sys.argv[1:]:
    main(float(sys.argv[1]))
else:
    wait_for_input()
