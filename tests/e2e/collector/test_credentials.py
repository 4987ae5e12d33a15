"""Token files and certificates: how they are demanded, replaced, and their use logged."""

import os
import re
import socket
import ssl
import subprocess
import time
from datetime import datetime

import pytest
from harness import AGENT, COLLECTOR, wait_for
from harness.batches import Batch
from harness.certificates import make_certificate
from harness.marks import needs_root
from harness.servers import Server

PROGRAMS = {
    "collector": [COLLECTOR, "--data", "state"],
    "agent": [AGENT, "run", "--default-capture=off", "--state", "state"],
}


def test_a_token_is_rotated_with_no_batch_refused(start_collector, tmp_path):
    file = tmp_path / "ingest"
    file.write_text("old\n")
    collector = start_collector("--ingest-token-file", file)

    def accepts(token):
        reply = collector.request("POST", "/v1/batches", Batch().add("a").upload(), token=token)
        return reply.status == 200

    def keeps(token):
        assert accepts(token)
        return True

    file.write_bytes("\ufeffold\r\n\r\n# since May\r\n  new\r\n".encode())
    wait_for(lambda: keeps("old") and accepts("new"), "the new token", every=0.2)
    file.write_text("#old\nnew\n")
    wait_for(lambda: keeps("new") and not accepts("old"), "the old token to end", every=0.2)
    assert not accepts("#old")

    file.write_text("newer\ntwo secret words\n")
    wait_for(lambda: f"stay: the token file {file} has a bad line 2" in collector.log, "a warning")
    file.unlink()
    wait_for(lambda: "No such file" in collector.log, "another warning")
    assert accepts("new") and not accepts("newer")
    assert collector.log.count("the tokens in use stay") == 2
    assert "secret" not in collector.log


def test_an_agent_reads_its_token_file_again_too(start_server, tmp_path):
    file = tmp_path / "token"
    file.write_text("old")
    agent = start_server(Server, [*PROGRAMS["agent"][:-1], tmp_path / "s", "--token-file", file])
    file.write_text("new")
    wait_for(lambda: agent.request("GET", "/v1/captures", token="new").status == 200, every=0.2)
    agent.request("GET", "/v1/captures", token="old").error(401)


def test_a_certificate_is_replaced_while_connections_stay(start_collector, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make_certificate(cert, key)
    first = ssl.create_default_context(cafile=cert)
    collector = start_collector("--tls-cert", cert, "--tls-key", key, tls=first)
    host, port = collector.listen.split(":")

    def healthy(connection):
        connection.sendall(b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return connection.recv(4096).startswith(b"HTTP/1.1 200")

    with first.wrap_socket(socket.create_connection((host, port)), server_hostname=host) as old:
        assert healthy(old)
        make_certificate(cert, tmp_path / "next.pem")
        wait_for(lambda: "the certificate in use stays" in collector.log, "the odd key's warning")
        collector.get("/healthz").ok()

        (tmp_path / "next.pem").rename(key)
        wait_for(lambda: "reloaded the certificate" in collector.log, "the new certificate")
        with pytest.raises(ssl.SSLCertVerificationError):
            collector.get("/healthz")
        collector.tls = ssl.create_default_context(cafile=cert)
        collector.get("/healthz").ok()
        assert healthy(old)


@needs_root
@pytest.mark.parametrize("program", PROGRAMS)
def test_beyond_loopback_it_needs_a_certificate_and_shows_how_to_make_one(spawn, tmp_path, program):
    """In a network namespace of its own, which has no way out."""
    (tmp_path / "token").write_text("secret")
    command = ["unshare", "--net", *PROGRAMS[program], "--listen", "0.0.0.0:0"]
    command += ["--token-file", "token"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 2
    assert "--plain-http" in refused.stderr

    shown = re.search("openssl .*", refused.stderr)[0]
    subprocess.run(shown, shell=True, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "key.pem").stat().st_mode & 0o077 == 0
    verify = ["openssl", "verify", "-CAfile", "cert.pem", "-verify_hostname", socket.gethostname()]
    subprocess.run([*verify, "cert.pem"], cwd=tmp_path, check=True, capture_output=True)

    tls = re.search(r"--tls-cert \S+ --tls-key \S+", refused.stderr)[0].split()
    for flags, scheme in [(tls, "https"), (["--plain-http"], "http")]:
        server = spawn(*command, *flags, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        log = ""
        while f"listening on {scheme}://0.0.0.0:" not in log:
            line = server.stderr.readline()
            assert line, log
            log += line
        server.terminate()
        server.communicate()


def test_each_admin_action_is_logged_with_its_time_and_peer(collector):
    capture = collector.post("/v1/captures", {}).ok().json()["id"]
    collector.request("DELETE", f"/v1/captures/{capture}").ok()
    collector.request("DELETE", "/v1/hosts/a%0A%20%20forged").error(404)
    collector.json("/v1/tokens")
    collector.upload(Batch().add("a"))

    peer = rf"127\.0\.0\.1:\d+ \(uid {os.geteuid()}\)"
    logged = re.findall(rf"admin action at (\S+) from {peer}: (.*)", collector.log)
    assert [action for _, action in logged] == [
        "POST /v1/captures answered 201",
        f"DELETE /v1/captures/{capture} answered 200",
        r"DELETE /v1/hosts/a\x0a  forged answered 404",
    ]
    assert all(abs(datetime.fromisoformat(at).timestamp() - time.time()) < 120 for at, _ in logged)
    assert collector.token not in collector.log
