"""scenes.py SECONDS SCENE...: each scene uses that much CPU time, under frames that are known."""

from __future__ import annotations

import asyncio
import ctypes
import hashlib
import json
import mmap
import os
import sys
import threading
import time
from collections.abc import Iterator


def spin(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def heavy(seconds: float) -> None:
    spin(seconds * 0.75)  # the line of heavy


class Größe:
    def __init__(self, seconds: float) -> None:
        spin(seconds * 0.25)  # the line of light


def split(seconds: float) -> None:
    for _ in range(10):
        heavy(seconds / 10)
        Größe(seconds / 10)


def in_thread(seconds: float) -> None:
    spin(seconds)


def without_the_gil(seconds: float) -> None:
    block, end = bytes(1 << 22), time.thread_time() + seconds
    while time.thread_time() < end:
        hashlib.sha256(block)


def threads(seconds: float) -> None:
    both = [threading.Thread(target=work, args=(seconds,)) for work in (in_thread, without_the_gil)]
    for thread in both:
        thread.start()
    for thread in both:
        thread.join()


def produce(seconds: float) -> Iterator[int]:
    for _ in range(10):
        spin(seconds / 10)
        yield 1


def relay(seconds: float) -> Iterator[int]:
    yield from produce(seconds)


def generators(seconds: float) -> None:
    sum(relay(seconds))


async def awaited(seconds: float) -> None:
    await asyncio.sleep(0)
    spin(seconds)


async def task(seconds: float) -> None:
    for _ in range(10):
        await awaited(seconds / 10)


def coroutines(seconds: float) -> None:
    asyncio.run(task(seconds))


def in_child(seconds: float) -> None:
    spin(seconds)


def forks(seconds: float) -> None:
    for _ in range(2):
        if not os.fork():
            in_child(seconds / 2)
            os._exit(0)
        os.wait()


def callback(seconds: float) -> None:
    def hook(value: dict) -> None:
        spin(seconds)

    json.loads("[{}]", object_hook=hook)


def sorting(seconds: float) -> None:
    def compare(left: int, right: int) -> int:
        spin(seconds)
        return 0

    kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, kind(compare))


def descend(levels: int, seconds: float) -> None:
    """Each level passes through C, so that the native stack outgrows its copy."""
    if levels:
        list(map(descend, [levels - 1], [seconds]))
    else:
        spin(seconds)


def deep(seconds: float) -> None:
    descend(200, seconds)


def recurse(levels: int, seconds: float) -> None:
    return recurse(levels - 1, seconds) if levels else spin(seconds)


def too_deep(seconds: float) -> None:
    sys.setrecursionlimit(2000)
    recurse(1200, seconds)


def call_red(function: object, seconds: float) -> None:
    function(seconds)


def call_tan(function: object, seconds: float) -> None:
    function(seconds)


def reuse(seconds: float) -> None:
    """Functions that are freed at once, and whose addresses go to others of another name."""
    for turn in range(200):
        name, call = ("tan", call_tan) if turn % 3 else ("red", call_red)
        scope = {"spin": spin}
        exec(f"def made_{name}_{turn:03}(seconds): spin(seconds)", scope)
        call(scope.pop(f"made_{name}_{turn:03}"), seconds / 200)


def faults(seconds: float) -> None:
    with mmap.mmap(-1, 400 * mmap.PAGESIZE) as pages:
        for page in range(0, 400, 4):
            touch_three(pages, page)
            touch_one(pages, page + 3)


def touch_three(pages: mmap.mmap, first: int) -> None:
    for page in range(first, first + 3):
        pages[page * mmap.PAGESIZE] = 1


def touch_one(pages: mmap.mmap, page: int) -> None:
    pages[page * mmap.PAGESIZE] = 1


def wait(seconds: float) -> None:
    print("waiting", flush=True)
    sys.stdin.readline()


def main() -> None:
    for scene in sys.argv[2:]:
        globals()[scene](float(sys.argv[1]))


main()
