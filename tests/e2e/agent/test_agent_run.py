"""`tally-agent run`: its routes, its config, its limits and its rights."""

import os
import re
import shutil
import socket
import ssl
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import AGENT, ROOT, wait_for, workloads
from harness.fleet import audit, hits_counted, hits_of, reload, status, wait_for_hits
from harness.marks import AS_NOBODY, needs_command, needs_root
from harness.servers import ADMIN_TOKEN, Server

PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


@pytest.fixture
def busy(spawn):
    return spawn(workloads.build("split.c"), 120)


@pytest.fixture
def agent(collector, start_agent, bursts):
    flags = ["-p", bursts.process.pid, "--flush", "100ms", "--cpu-budget", "100"]
    return start_agent(collector.url, *flags, "--max-captures", "2")


def refused(*flags, prefix=(), program=AGENT):
    command = [*prefix, program, "run", "--listen", "127.0.0.1:0", *flags]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    return done


def captures(agent):
    return {capture["name"]: capture for capture in agent.json("/v1/captures")["captures"]}


def test_the_default_capture(collector, start_agent, busy):
    agent = start_agent(collector.url, "-p", busy.pid, "--flush", "100ms", "--label", "role=web")
    wait_for(lambda: agent.json("/v1/captures/default")["audit"], "a window")

    def events():
        return agent.json("/v1/captures/default")["audit"]["events"]

    wait_for(lambda: events()[0]["samples"]["kept"], "a sample")
    names = [event["event"].removesuffix(":u") for event in events()]
    # Some PMUs add others.
    assert names[:5] == ["cpu-clock", "context-switches", "page-faults", "cycles", "instructions"]
    assert {"cache-misses", "branch-misses"} < set(names)
    assert 1e9 / events()[0]["period"]["min"] == pytest.approx(19, rel=0.06)
    agent.stop()
    (host,) = collector.json("/v1/hosts")["hosts"]
    assert (host["host"], host["labels"]) == (os.uname().nodename, {"role": "web"})


@needs_command("promtool")
def test_metrics_carry_counters_and_the_ledger(collector, start_agent, bursts, tmp_path):
    flags = bursts.flags(tmp_path / "conf")
    with (tmp_path / "conf").open("a") as config:
        config.write("counters = cs,cs,cycles\n")
    agent = start_agent(collector.url, *flags)
    bursts.fire(42)
    wait_for_hits(agent, 42)
    text = agent.request("GET", "/metrics", token="").ok().text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    series = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(series) == len(dict(series))

    def hits(name, more=""):
        (value,) = [
            v for k, v in series if re.fullmatch(f'tally_agent_{name}{{.*"mem:.*{more}}}', k)
        ]
        return float(value)

    assert hits("events_total") == hits("events_scaled_total") == 42
    assert hits("samples_total", '"kept"') == hits("ledger", '"sampled"') == 42
    assert hits("event_running_seconds_total") == hits("event_enabled_seconds_total") > 0
    assert dict(series)["tally_agent_spool_limit_bytes"] == str(128 << 20)


def test_several_captures_at_once(collector, agent, bursts):
    request = {"events": bursts.event, "pid": bursts.process.pid, "duration": "5m"}
    counting = agent.post("/v1/captures", request | {"mode": "count"}).ok().json()
    sampling = agent.post("/v1/captures", request | {"period": 10, "name": "hits"}).ok().json()
    assert "max-captures of 2" in agent.post("/v1/captures", request).error(429)
    bursts.fire(300)

    counted, sampled = (
        agent.request("DELETE", f"/v1/captures/{capture['id']}").ok().json()
        for capture in (counting, sampling)
    )
    assert counted["state"] == sampled["state"] == "stopped"
    assert counted["audit"]["events"][0]["count"] == 300 and counted["profile"] is None
    assert 30 - os.cpu_count() < sampled["audit"]["events"][0]["samples"]["kept"] <= 30
    assert sampled["profile"].startswith(f"{collector.url}/v1/profile?capture=hits&")
    wait_for(lambda: hits_counted(collector) == 300, "the upload")

    brief = agent.post("/v1/captures", request | {"duration": "50ms"}).ok().json()
    wait_for(lambda: captures(agent)[brief["name"]]["state"] == "done", "its end")


def test_ended_captures_give_back_their_descriptors(agent, bursts):
    def counters():
        folder = Path(f"/proc/{agent.process.pid}/fd")
        return sum("perf_event" in os.path.realpath(fd) for fd in folder.iterdir())

    before = counters()
    for _ in range(3):
        agent.get("/v1/profile", seconds="0.01", pid=bursts.process.pid).ok()
    wait_for(lambda: counters() == before, "the descriptors to close")


def test_a_one_shot_profile(collector, agent, busy):
    def profile():
        text = agent.get("/v1/profile", seconds=0.3, pid=busy.pid, format="folded").ok().text
        return [frames for frames in workloads.read_folded(text) if "three_quarters" in frames]

    assert all(frames[0] == "split" and "main" in frames for frames in wait_for(profile))
    assert agent.json("/v1/profile", seconds=0.05, pid=busy.pid)["audit"]["events"]
    with ThreadPoolExecutor() as pool:
        cut_off = pool.submit(agent.get, "/v1/profile", seconds=300, pid=busy.pid)
        wait_for(lambda: status(agent)["on_demand_captures"], "the profile to start")
        assert agent.stop() == 0
        assert cut_off.result().error(503)
    empty = collector.json("/v1/profile", capture="none")
    assert [each["capture"] for each in empty["available"]] == ["default"]


def test_a_profile_ends_when_its_caller_hangs_up(agent, bursts):
    request = f"GET /v1/profile?seconds=600&pid={bursts.process.pid} HTTP/1.0\r\n"
    with socket.create_connection(agent.listen.split(":")) as caller:
        caller.sendall(f"{request}Authorization: Bearer {ADMIN_TOKEN}\r\n\r\n".encode())
        wait_for(lambda: status(agent)["on_demand_captures"], "the profile to start")
    wait_for(lambda: not status(agent)["on_demand_captures"], "the profile to end")


def test_refusals_say_why(agent, bursts):
    own = {"pid": bursts.process.pid}
    for request, code, message in [
        (own | {"frequency": 5000}, 422, "max-rate of 1000"),
        (own | {"period": 10000}, 422, "100000 Hz"),
        (own | {"events": "cs,cpu-clock/period=10000/"}, 422, "max-rate"),
        (own | {"events": "cs/freq=2000/"}, 422, "max-rate"),
        (own | {"duration": "1h"}, 422, "max-duration of 10m"),
        (own | {"name": "default"}, 409, "always-on"),
        (own | {"events": "page-fault"}, 400, "page-faults"),
        ({"command": "true"}, 400, "no field 'command'"),
        ({"pid": 2**31 - 1}, 404, "2147483647"),
    ]:
        assert message in agent.post("/v1/captures", request).error(code)
    assert "always on" in agent.request("DELETE", "/v1/captures/default").error(409)
    assert agent.get("/v1/captures/none").error(404)
    assert list(captures(agent)) == ["default"]
    assert "page-faults" in [e["name"] for e in agent.json("/v1/events", pattern="fault")["events"]]


def test_only_the_first_routes_are_open(start_server, tmp_path):
    state = tmp_path / "state"
    agent = start_server(Server, [AGENT, "run", "--state", state, "--default-capture=off"])
    assert stat.S_IMODE((state / "token").stat().st_mode) == 0o600
    token = (state / "token").read_text().strip()
    for path in ("/healthz", "/metrics", "/v1/status"):
        agent.request("GET", path, token="").ok()
    for method, path in [
        *(("GET", f"/v1/{name}") for name in ("events", "captures", "captures/a", "profile")),
        *(("POST", "/v1/captures"), ("DELETE", "/v1/captures/a")),
    ]:
        assert agent.request(method, path, token="").error(401)
        assert agent.request(method, path, token=token[:-1]).error(401)
    agent.request("GET", "/v1/captures", token=token).ok()
    assert agent.request("GET", "/v1/status", headers={"Origin": "http://other.test"}).error(403)
    assert token not in agent.log

    assert "another agent is using" in refused("--state", state).stderr
    beyond = refused("--state", tmp_path / "other", "--listen", "0.0.0.0:0")
    assert (beyond.returncode, "--token-file" in beyond.stderr) == (2, True)


def test_reload(collector, start_agent, bursts, tmp_path):
    config = tmp_path / "agent.conf"
    agent = start_agent(collector.url, *bursts.flags(config))
    good, first_run = config.read_text(), status(agent)["run"]
    bursts.fire(10)

    for line, message in [
        ("events = page-fault", "page-faults"),
        ("frequency = 5", "not both"),
        ("include = host=a", "no label"),
        ("colour = red", "no field"),
        ("flush = 1s", "above the first section"),
        ("nonsense", "key = value"),
    ]:
        config.write_text(f"max-captures = 1\n{good}{line}\n")
        assert not reload(agent)
        assert re.search(rf"agent.conf:{good.count(chr(10)) + 2}: (?s:.*){message}", agent.log)
    assert status(agent)["limits"]["max_captures"] == 4

    running = agent.post("/v1/captures", {"pid": bursts.process.pid, "duration": "5m"}).ok().json()
    config.write_text(f"remote-control = off\ntls-key = later\n{good}")
    assert reload(agent) and status(agent)["run"] == first_run
    assert "turned off" in captures(agent)[running["name"]]["reason"]
    assert "remote control is off" in agent.get("/v1/profile").error(403)
    assert "'tls-key' takes effect at the next start" in agent.log

    config.write_text(f"label = role=db\n{good}include = comm=a\ninclude = comm=~b.*\n")
    assert reload(agent) and status(agent)["run"] != first_run
    for hits, name in [(1, "a"), (2, "bb"), (4, "c")]:
        bursts.fire(hits, name)
    agent.stop()
    assert hits_counted(collector) == 17
    assert hits_of(collector, match="role=db")["samples"] == {"kept": 3, "lost": 0, "dropped": 4}
    assert collector.json("/v1/hosts")["hosts"][0]["batches_missing"] == 0


@pytest.mark.parametrize(
    "lines",
    [
        "label = x",
        "label = comm=x",
        "flush = 1ms",
        "cpu-budget = 0",
        "include = comm=~(",
        "collector = 127.0.0.1:7470",
        "listen = http://127.0.0.1:7471",
        "label = a=1\nlabel = a=2",
        "cpus = 0\ncgroup = /",
        "default-capture = off\nfrequency = 5",
        "[capture empty]",
        "[capture a]\nmode = count\n[capture a]",
    ],
)
def test_a_bad_setting_names_its_line(tmp_path, lines):
    (tmp_path / "conf").write_text(f"# comment\n{lines}\n")
    done = refused("--config", tmp_path / "conf", "--state", tmp_path / "state")
    assert done.returncode == 2
    assert f"conf:{1 + len(lines.splitlines())}: " in done.stderr


def test_the_sample_config_has_every_key_and_loads(start_server, collector, tmp_path):
    sample = ROOT / "agent/dist/agent.conf"
    usage = subprocess.run([AGENT, "run", "--help"], capture_output=True, text=True).stdout
    flags = set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", usage.split("Examples")[0], re.M))
    keys = set(re.findall(r"^#?([\w-]+) =", sample.read_text(), re.M))
    assert flags - keys == {"config", "help", "version"}
    command = [AGENT, "run", "--config", sample, "--state", tmp_path / "state"]
    agent = start_server(Server, [*command, "--collector", collector.url, "-p", os.getpid()])
    assert reload(agent)


def test_past_a_budget_it_samples_less_and_says_so(collector, start_agent, busy):
    flags = ["-p", busy.pid, "-F", "999", "--flush", "200ms", "--cpu-budget", "100"]
    agents = {
        limit: start_agent(collector.url, *flags, "--host", limit, f"--{limit}", value)
        for limit, value in [("cpu-budget", "0.0001%"), ("memory-limit", "8M")]
    }

    def shed(host):
        events = collector.json("/v1/audit", event="*", match=f"host={host}")["events"]
        return events and events[0]["ledger"]["dropped"]

    for limit, agent in agents.items():
        wait_for(lambda limit=limit: shed(limit), "samples to be shed")
        assert status(agent)["cost"]["sampling_share"] < 1
        assert f"past its {limit}" in agent.log
    assert "memory-limit" in agents["memory-limit"].get("/v1/profile", pid=busy.pid).error(429)


def test_staying_past_the_memory_limit_ends_a_capture(collector, start_agent, bursts, tmp_path):
    config = tmp_path / "agent.conf"
    agent = start_agent(collector.url, *bursts.flags(config))
    capture = agent.post("/v1/captures", {"pid": bursts.process.pid, "duration": "5m"}).ok().json()
    config.write_text(f"memory-limit = 8M\n{config.read_text()}")
    assert reload(agent)
    assert "memory-limit" in wait_for(lambda: captures(agent)[capture["name"]]["reason"], "its end")
    assert captures(agent)["hits"]["state"] == "running"


def test_a_workload_cannot_drive_a_capture_past_the_rate(collector, start_agent, bursts):
    agent = start_agent(collector.url, "--default-capture=off", "--max-rate=1", "--flush=100ms")
    request = {"events": bursts.event, "period": 1, "pid": bursts.process.pid, "duration": "5m"}
    capture = agent.post("/v1/captures", request | {"call_graph": "none"}).ok().json()

    def ended():
        bursts.fire(500 * os.cpu_count())
        so_far = agent.json(f"/v1/captures/{capture['id']}")
        return so_far["state"] != "running" and so_far

    flooded = wait_for(ended, "the capture to be ended")
    assert "max-rate" in flooded["reason"]
    assert flooded["audit"]["events"][0]["samples"]["dropped"]


@needs_root
@pytest.mark.alone  # a breakpoint on a cgroup takes a debug register from every process
def test_a_capture_follows_a_cgroup_that_is_made_again(collector, start_agent, bursts, tmp_path):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [m for m in mounts if m[2] == "cgroup" and "perf_event" in m[3].split(",")]
    roots += [m for m in mounts if m[2] == "cgroup2"]
    if not roots or not os.access(roots[0][1], os.W_OK):
        pytest.skip("needs a writable cgroup hierarchy")
    group = Path(roots[0][1]) / f"tally-test-{os.getpid()}"
    memberships = Path("/proc/self/cgroup").read_text()
    own = re.search(r"perf_event[^:]*:/(.*)", memberships) or re.search(r"0::/(.*)", memberships)
    flags = bursts.flags(tmp_path / "conf")
    config = (tmp_path / "conf").read_text()
    (tmp_path / "conf").write_text(re.sub(r"pid = \d+", f"cgroup = /{group.name}", config))

    @contextmanager
    def service():
        group.mkdir()
        try:
            (group / "cgroup.procs").write_text(str(bursts.process.pid))
            yield
        finally:
            (group.parent / own[1] / "cgroup.procs").write_text(str(bursts.process.pid))
            group.rmdir()

    with service():
        agent = start_agent(collector.url, *flags)
        bursts.fire(5)
        wait_for_hits(agent, 5)
    with service():
        wait_for(lambda: bursts.fire(1) or (hits_counted(collector) or 0) > 5, "the new cgroup")
        assert status(agent)["captures"][0]["state"] == "running"
        agent.stop()
    assert audit(collector)["coverage"]["batches_missing"] == 0


def make_certificate(folder, name):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [*command.split(), *names, "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    return certificate, key


@needs_command("openssl")
def test_tls_and_tokens_between_the_two(start_collector, start_agent, bursts, tmp_path):
    certificate, key = make_certificate(tmp_path, "ours")
    stranger, _ = make_certificate(tmp_path, "theirs")
    tls = ssl.create_default_context(cafile=certificate)
    serving = ["--tls-cert", certificate, "--tls-key", key]
    admin, ingest, held = (tmp_path / name for name in ("admin", "ingest", "held"))
    admin.write_text(ADMIN_TOKEN)
    ingest.write_text("the-ingest-token-of-this-test\n")
    held.write_text("an-old-token-of-this-test\r\n")
    collector = start_collector(
        *serving, "--token-file", admin, "--ingest-token-file", ingest, tls=tls
    )
    flags = [*bursts.flags(tmp_path / "conf"), "--collector-token-file", held, *serving]

    def problem(agent):
        return wait_for(lambda: status(agent)["collector"]["problem"], "a failure")

    by_name = collector.url.replace("127.0.0.1", "localhost")
    for url, trust in [(collector.url, None), (collector.url, stranger), (by_name, certificate)]:
        trusting = ["--collector-ca-file", trust] if trust else []
        doubter = start_agent(url, *flags, *trusting, tls=tls)
        assert "--collector-ca-file" in problem(doubter)
        doubter.kill()

    plain = start_agent(collector.url.replace("https", "http"), *flags, tls=tls)
    assert "use https://" in problem(plain)
    plain.kill()

    agent = start_agent(collector.url, *flags, "--collector-ca-file", certificate, tls=tls)
    bursts.fire(12)
    assert "--collector-token-file" in problem(agent)
    shutil.copy(ingest, held)
    agent.stop()
    assert hits_counted(collector) == 12
    assert "token-of-this-test" not in agent.log + collector.log


@pytest.mark.skipif(PARANOID < 1, reason="any user may profile this host")
@pytest.mark.skipif(not AS_NOBODY, reason="needs root, to become another user")
def test_without_the_right_it_says_what_to_grant(public_path):
    program = shutil.copy(AGENT, public_path)
    done = refused("--state", public_path / "state", prefix=AS_NOBODY, program=program)
    assert "CAP_PERFMON" in done.stderr and "perf_event_paranoid" in done.stderr


@needs_root
@pytest.mark.parametrize(
    "capabilities",
    ["perfmon", "perfmon sys_ptrace dac_read_search syslog checkpoint_restore ipc_lock"],
    ids=["least", "all"],
)
def test_as_another_user(collector, start_server, spawn, public_path, capabilities):
    private = public_path / "private"
    private.mkdir(mode=0o700)
    spawn(shutil.copy(workloads.build("split.c"), private / "hidden-split"), 120)
    granted = ",".join(f"+{name}" for name in capabilities.split())
    prefix = [*AS_NOBODY, f"--inh-caps={granted}", f"--ambient-caps={granted}"]
    command = [shutil.copy(AGENT, public_path), "run", "--collector", collector.url]
    env = {"XDG_STATE_HOME": str(public_path / "xdg"), "PATH": os.environ["PATH"]}
    flags = ["-F", "199", "--flush", "100ms", "--cpu-budget", "100"]
    token = shutil.copyfile(collector.data / "ingest-token", public_path / "ingest-token")
    flags += ["--collector-token-file", token]
    agent = start_server(Server, [*command, *flags], prefix=prefix, env=env)
    assert (public_path / "xdg/tally-agent/agent-id").exists()

    def folded():
        return collector.get("/v1/profile", format="folded", match="comm=hidden-split").ok().text

    if capabilities == "perfmon":
        assert "three_quarters" not in wait_for(lambda: "hidden-split" in folded() and folded())
        assert all(f"CAP_{name}" in agent.log for name in ("SYS_PTRACE", "DAC_READ_SEARCH"))
    else:
        wait_for(lambda: "_start;" in folded() and "main;three_quarters" in folded(), "names")
        assert "CAP_" not in agent.log
