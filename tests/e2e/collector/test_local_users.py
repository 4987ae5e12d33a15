"""Who gets in without a token, over loopback, when the collector has no token flag."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from harness import AGENT, COLLECTOR, ROOT, wait_for
from harness.batches import Batch
from harness.marks import needs_root
from harness.servers import Server

pytestmark = needs_root

ALICE, BOB, NOBODY = 61001, 61002, 65534


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def status(prefix, url, *flags):
    command = [*prefix, "curl", "-sg", "-o", "/dev/null", "-w", "%{http_code}", *flags, url]
    return int(subprocess.run(command, capture_output=True, check=True, timeout=60).stdout)


def need_to_run(*prefix):
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip(f"this machine does not allow {' '.join(prefix)}")


@pytest.fixture
def start_as(start_server, public_path):
    """Starts a collector with its defaults, after the words of `prefix`."""

    def start(prefix, listen="127.0.0.1:0"):
        class Listening(Server):
            def start(self):
                self.listen = listen
                return super().start()

        program = shutil.copy(COLLECTOR, public_path)
        return start_server(Listening, [program, "--data", public_path / "data"], prefix=prefix)

    return start


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "[::1]:0", "[::ffff:127.0.0.1]:0"])
def test_only_its_own_user_and_root_need_no_token(start_as, public_path, listen):
    if ":" in listen[:-2] and not os.path.exists("/proc/net/if_inet6"):
        pytest.skip("this kernel has no IPv6")
    url = start_as(as_user(ALICE), listen).url.replace("[::ffff:127.0.0.1]", "127.0.0.1")
    importing = f"{url}/v1/import?format=folded&host=h1&capture=mine"
    for uid, expected in {0: 200, ALICE: 200, BOB: 401, NOBODY: 401}.items():
        assert status(as_user(uid), f"{url}/v1/profile") == expected
        assert status(as_user(uid), f"{url}/metrics") == expected
        assert status(as_user(uid), importing, "-d", "a;b 1") == expected
        assert status(as_user(uid), f"{url}/v1/tokens") == 401
        assert status(as_user(uid), f"{url}/healthz") == 200

    # Others use the tokens that it made: in a header, or in the URL, as `go tool pprof` must.
    made = {kind: public_path / f"data/{kind}-token" for kind in ["read", "ingest"]}
    assert {path.stat().st_mode & 0o777 for path in made.values()} == {0o600}
    read, ingest = (["-u", f"x:{path.read_text().strip()}"] for path in made.values())
    assert status(as_user(BOB), f"{url}/metrics", *read) == 200
    assert status(as_user(BOB), f"{url}/metrics", *ingest) == 403
    assert status(as_user(BOB), importing, "-d", "a;b 1", *read) == 403
    assert status(as_user(BOB), importing, "-d", "a;b 1", *ingest) == 200


def test_a_token_flag_ends_all_of_that(start_collector, tmp_path):
    collector = start_collector()
    made = (collector.data / "read-token").read_text().strip()
    collector.stop()
    (tmp_path / "ingest").write_text("secret")
    collector.command += ["--ingest-token-file", str(tmp_path / "ingest")]
    collector.start()
    for token in ["", made]:
        collector.request("GET", "/v1/hosts", token=token).error(401)


def test_a_client_that_has_already_closed_is_not_taken_for_root(collector):
    body = Batch("intruder").add("a").upload()
    head = f"POST /v1/batches HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    host, port = collector.listen.split(":")
    script = "import socket, sys\n"
    script += "socket.create_connection(sys.argv[1:]).sendall(sys.stdin.buffer.read())"

    def reads_as_root():
        """Once its FIN is acknowledged, the kernel keeps only a stub of the client's socket."""
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        return [f"0100007F:{int(port):04X}", "05", "0"] in [[r[2], r[3], r[7]] for r in rows]

    collector.process.send_signal(signal.SIGSTOP)
    command = [*as_user(NOBODY), sys.executable, "-c", script, host, port]
    subprocess.run(command, input=head.encode() + body, check=True, cwd="/")
    wait_for(reads_as_root, "the client's socket to close")
    collector.process.send_signal(signal.SIGCONT)
    refused = 'route="/v1/batches",status="4xx"} 1'
    wait_for(lambda: refused in collector.get("/metrics").text, "the refusal", seconds=20)
    assert collector.json("/v1/hosts")["hosts"] == []

    # The same bytes are accepted from root while it stays connected.
    with socket.create_connection((host, port)) as client:
        client.sendall(head.encode() + body)
        assert client.recv(100).startswith(b"HTTP/1.1 200")


def test_root_of_a_user_namespace_is_not_root(collector):
    inside = [*as_user(BOB), "unshare", "--map-root-user"]
    need_to_run(*inside)
    assert status(inside, f"{collector.url}/v1/profile") == 401


def test_users_that_its_namespace_lacks_are_not_its_own_user(start_as):
    """Inside, it is uid 65534, which is also how the kernel shows every user from outside."""
    inside = [*as_user(ALICE), "unshare", f"--map-user={NOBODY}"]
    need_to_run(*inside)
    assert status(as_user(BOB), f"{start_as(inside).url}/v1/profile") == 401


def test_nobody_is_a_user_like_any_other(start_as):
    url = start_as(as_user(NOBODY)).url
    assert [status(as_user(uid), f"{url}/v1/profile") for uid in (NOBODY, BOB)] == [200, 401]


@pytest.mark.parametrize("reachable", [True, False])
def test_after_sudo_make_run_the_printed_lines_work_for_that_user(spawn, public_path, reachable):
    for program in (AGENT, COLLECTOR, ROOT / ".scripts/demo"):
        shutil.copy(program, public_path)
    (public_path / "private").mkdir(mode=0o700)
    folder = public_path / ("run" if reachable else "private/run")
    env = os.environ | {"SUDO_UID": str(ALICE), "LISTEN": "127.0.0.1:0", "DEMO": str(folder)}
    output = public_path / "output"
    with output.open("w") as log:
        demo = spawn(public_path / "demo", public_path, env=env, stdout=log, stderr=log)
    try:
        line = wait_for(lambda: re.search(r"curl '(.*)'(.*)", output.read_text()), "the curl line")
        token = re.search(r"Dashboard +http://[^/]+/#token=(\w+)", output.read_text())[1]
        url = line[1].replace("format=top", "format=json")
        assert status(as_user(BOB), url) == 401
        assert status(as_user(BOB), url, "-H", f"Authorization: Bearer {token}") == 200
        if reachable:
            assert (status(as_user(ALICE), url), line[2]) == (200, "")
        else:
            assert f"sudo cat {folder}/collector/read-token" in line[2]
    finally:
        demo.terminate()
        demo.wait(60)


def test_the_agents_status_is_open_to_local_users_but_not_to_a_proxy(start_server, tmp_path):
    agent = start_server(Server, [AGENT, "run", "--state", tmp_path, "--default-capture=off"])
    assert status(as_user(BOB), f"{agent.url}/metrics") == 200
    assert status(as_user(BOB), f"{agent.url}/v1/status", "--http1.0") == 401
    assert status(as_user(BOB), f"{agent.url}/v1/status", "-H", "Via: 1.1 proxy") == 401
