"""Only the collector's own refusal costs a batch anything: not nginx's, nor a wrong clock's."""

import os
import shutil
import time

import pytest
from harness import AGENT, wait_for
from harness.batches import Batch, decode
from harness.commands import tally
from harness.fleet import hits_counted, hits_of, status, wait_for_hits
from harness.machine import need
from harness.marks import AS_NOBODY, needs_root
from harness.network import Proxy
from harness.nginx import free_address, start_nginx
from harness.released import clock_at
from harness.servers import Reply


class Front:
    """nginx before the collector, and the flags that reach the collector through it."""

    def __init__(self, spawn, folder, collector):
        self.spawn, self.folder, self.collector = spawn, folder, collector
        self.address, self.nginx = free_address(), None
        self.url = f"http://{self.address}"
        (folder / "token").write_text(collector.token)
        self.token = ["--collector-token-file", folder / "token"]

    def limit(self, size=None):
        """Starts it anew, by default with nginx's own limit of 1 MiB."""
        if self.nginx:
            self.nginx.kill()
            self.nginx.wait()
        line = f"client_max_body_size {size};" if size else ""
        location = f"location / {{ proxy_pass {self.collector.url}; }}"
        block = f"server {{ listen {self.address}; {line} {location} }}"
        self.nginx = start_nginx(self.spawn, self.folder, block)


@pytest.fixture
def front(spawn, tmp_path, collector):
    return Front(spawn, tmp_path, collector)


@pytest.fixture
def flags(bursts, tmp_path):
    return bursts.flags(tmp_path / "agent.conf")


def uploads(*sizes, **fields):
    """Consecutive windows, each with so many stacks of some 250 bytes that do not compress."""
    batches = [
        Batch("earlier", time.time() - 3000 + 10 * i, window=i + 1, **fields)
        for i in range(len(sizes))
    ]
    for batch, size in zip(batches, sizes, strict=True):
        for _ in range(size):
            batch.add(os.urandom(250).hex())
    return [batch.upload() for batch in batches]


def state_with(folder, frames):
    (folder / "spool").mkdir(parents=True)
    for number, frame in enumerate(frames, 1):
        (folder / "spool" / f"{number:016x}.v1.tally").write_bytes(frame)
    return ["--state", folder]


def kept(collector):
    events = collector.json("/v1/audit", match="host=earlier", from_="-1h")["events"]
    return events[0]["samples"]["kept"] if events else 0


def test_a_batch_past_nginxs_limit_is_kept_and_holds_up_nothing(
    collector, front, start_agent, bursts, flags, tmp_path
):
    frames = uploads(10, 6000, 10)
    assert len(frames[1]) > 1_500_000
    front.limit()
    agent = start_agent(front.url, *front.token, *flags, *state_with(tmp_path / "state", frames))
    bursts.fire(5)
    wait_for(lambda: hits_counted(collector) == 5, "later batches")
    assert kept(collector) == 20
    assert "nginx" in agent.log and "client_max_body_size 64m;" in agent.log

    request = {"events": bursts.event, "pid": bursts.process.pid, "duration": "200ms"}
    capture = collector.post("/v1/captures", request | {"match": "host!=earlier"}).ok().json()
    wait_for(lambda: collector.json(f"/v1/captures/{capture['id']}")["state"] == "done", "it")
    now = status(agent)
    assert (now["spool"]["set_aside"], now["spool"]["stubbed"]) == (1, 0)
    assert "413" in now["collector"]["problem"]
    assert agent.log.count("413") < 4

    agent.stop()
    assert [path.read_bytes() for path in (tmp_path / "state/spool").iterdir()] == [frames[1]]
    agent.start()
    wait_for(lambda: status(agent)["spool"]["set_aside"], "another refusal")
    front.limit("64m")
    wait_for(lambda: kept(collector) == 6020, "the large batch, whole")
    wait_for(lambda: not status(agent)["collector"]["problem"], "the problem to go")


def test_batches_that_are_too_large_only_together_get_through(
    collector, front, start_agent, flags, tmp_path
):
    front.limit("32k")
    state = state_with(tmp_path / "state", uploads(*[40] * 60))
    agent = start_agent(front.url, *front.token, *flags, *state)
    wait_for(lambda: kept(collector) == 2400, "the backlog")
    assert status(agent)["collector"]["failures"] == 0


def test_report_sends_all_that_nginx_lets_through(collector, front, tmp_path):
    front.limit("32k")
    (tmp_path / "run.tally").write_bytes(b"".join(uploads(*[40] * 5, *[400] * 5, *[40] * 5)))
    words = ["report", tmp_path / "run.tally", "--collector", front.url, *front.token]
    assert "client_max_body_size" in tally(*words, status=1).stderr
    assert kept(collector) == 400
    front.limit("200k")
    tally(*words)
    assert kept(collector) == 2400


def test_record_saves_what_nginx_refuses(collector, front, tmp_path):
    front.limit("1")
    words = ["-e", "page-faults:u", "-c", 1, "--capture", "mine", "--flush", "100ms"]
    sending = ["--collector", front.url, *front.token]
    done = tally("record", *words, *sending, "sleep", "0.3", status=1, cwd=tmp_path)
    assert "client_max_body_size" in done.stderr and "mine.tally" in done.stderr
    saved = decode((tmp_path / "mine.tally").read_bytes())
    assert [batch.window for batch in saved] == list(range(1, len(saved) + 1)) and saved[-1].last


@needs_root
def test_record_saves_it_elsewhere_when_its_folder_is_read_only(public_path):
    need("own_tasks", *AS_NOBODY)
    (public_path / "closed").mkdir(0o755)
    words = ["record", "-e", "page-faults:u", "--collector", f"http://{free_address()}", "true"]
    as_user = {"program": shutil.copy(AGENT, public_path), "prefix": AS_NOBODY}
    env = os.environ | {"TMPDIR": str(public_path)}
    done = tally(*words, status=1, cwd=public_path / "closed", env=env, **as_user)
    (saved,) = public_path.glob("tally-*/*.tally")
    assert str(saved) in done.stderr and decode(saved.read_bytes())[-1].last


def test_a_collector_of_the_first_release_gets_the_old_spool_and_the_rest_waits(
    collector, start_agent, bursts, flags, tmp_path
):
    def refuse_version_2(request):
        if request.is_upload and any(batch.version > 1 for batch in request.batches):
            return Reply(422, {}, b'{"error": {"code": "unsupported", "message": "version 2"}}')
        return None

    state = state_with(tmp_path / "state", uploads(*[10] * 20, version=1))
    with Proxy(collector) as proxy:
        proxy.rule = refuse_version_2
        agent = start_agent(proxy.url, *flags, *state)
        bursts.fire(9)
        wait_for_hits(agent, 9)
        wait_for(lambda: kept(collector) == 200, "the old spool")
        wait_for(lambda: "upgrade the collector" in agent.log, "the remedy")
        proxy.heal()
        agent.stop()
    assert hits_of(collector)["samples"]["kept"] == 9
    assert not list((tmp_path / "state/spool").iterdir())


def test_a_backlog_that_the_token_does_not_allow_holds_up_nothing(
    collector, start_agent, bursts, flags, tmp_path
):
    def refuse_earlier(request):
        refused = request.is_upload and any(batch.host == b"earlier" for batch in request.batches)
        return Reply(403, {}, b"") if refused else None

    state = state_with(tmp_path / "state", uploads(*[1] * 200))
    with Proxy(collector) as proxy:
        proxy.rule = refuse_earlier
        agent = start_agent(proxy.url, *flags, *state)
        wait_for(lambda: status(agent)["collector"]["stored"], "a new batch")
        proxy.heal()
        wait_for(lambda: kept(collector) == 200, "the backlog")


class Clock:
    """The environment of a program whose wall clock the test can set."""

    def __init__(self, path, offset):
        self.path = path
        self.set(offset)
        self.env = clock_at() | {"FAKETIME_TIMESTAMP_FILE": str(path), "FAKETIME_NO_CACHE": "1"}
        del self.env["FAKETIME"], self.env["FAKETIME_FMT"]

    def set(self, offset):
        self.path.with_suffix(".new").write_text(offset)
        self.path.with_suffix(".new").rename(self.path)


@pytest.mark.parametrize(
    ("wrong", "offset"), [("collector", "-3d"), ("agent", "+3d"), ("agent", "-400d")]
)
def test_a_wrong_clock_costs_nothing_once_it_is_set(
    start_collector, start_agent, bursts, flags, tmp_path, wrong, offset
):
    clock = Clock(tmp_path / "clock", offset)
    collector = start_collector(env=clock.env if wrong == "collector" else None)
    agent = start_agent(collector.url, *flags, env=clock.env if wrong == "agent" else None)
    bursts.fire(12)
    wait_for_hits(agent, 12)
    wait_for(lambda: "set the clock that is wrong" in agent.log, "the log to name the clock")
    clock.set("+0")
    agent.stop()
    assert hits_of(collector, from_="-5m")["samples"]["kept"] == 12
    assert "refused for good" not in agent.log
