"""
A pytest plugin that kills whatever is still running after each test, and after an interrupt.

While a fixture that serves several tests has processes, a test may restart them, and they cannot be
told from the test's own. Clean-up then waits until that fixture has ended.
"""

import inspect

import pytest

from harness import processes

shared_fixtures = set()


def pytest_configure():
    processes.adopt_orphans()
    processes.reset_signals()


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef):
    if fixturedef.scope == "function":
        yield
        return
    before = processes.children()
    yield
    if inspect.isgeneratorfunction(fixturedef.func) or processes.children() - before:
        shared_fixtures.add(fixturedef)


def pytest_fixture_post_finalizer(fixturedef):
    shared_fixtures.discard(fixturedef)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown():
    yield
    if not shared_fixtures:
        processes.kill_descendants()


@pytest.hookimpl(trylast=True)
def pytest_unconfigure():
    processes.kill_descendants()
