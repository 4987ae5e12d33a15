"""The HTTP conventions of both programs, through the collector: tokens, origins and limits."""

import base64
import select
import socket
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest
from harness import COLLECTOR, wait_for
from harness.batches import Batch
from harness.certificates import make_certificate

TOKENS = {
    "token": "the-admin-secret",
    "ingest-token": "the-ingest-secret",
    "read-token": "the-read-secret",
}


@pytest.fixture
def guarded(start_collector, tmp_path):
    flags = []
    for name, token in TOKENS.items():
        (tmp_path / name).write_bytes(f"\ufeff{token}\r\n\r\n".encode())
        flags += [f"--{name}-file", tmp_path / name]
    return start_collector(*flags)


def connect(server):
    address = urlsplit(server.url)
    return socket.create_connection((address.hostname, address.port), timeout=60)


def test_each_token_opens_its_own_routes_and_no_other(guarded):
    def statuses(token):
        return [
            guarded.request("GET", "/healthz", token=token).status,
            guarded.request("GET", "/v1/hosts", token=token).status,
            guarded.request("POST", "/v1/batches", Batch().add("a").upload(), token=token).status,
            guarded.request("DELETE", "/v1/hosts/nobody", token=token).status,
        ]

    assert statuses("") == statuses("wrong") == statuses("the-admin-secre") == [200, 401, 401, 401]
    assert statuses(TOKENS["read-token"]) == [200, 200, 403, 403]
    assert statuses(TOKENS["ingest-token"]) == [200, 403, 200, 403]
    assert statuses(TOKENS["token"]) == [200, 200, 200, 404]
    basic = "Basic " + base64.b64encode(b"anyone:the-read-secret").decode()
    guarded.request("GET", "/v1/hosts", headers={"Authorization": basic}, token="").ok()
    assert "secret" not in guarded.log


def test_handing_out_the_admin_token_is_warned_of(start_collector, tmp_path):
    (tmp_path / "one").write_text("the-only-secret")
    flags = ["--token-file", tmp_path / "one", "--ingest-token-file", tmp_path / "one"]
    assert "holds the admin token" in start_collector(*flags).log


def test_an_open_collector_still_keeps_its_admin_routes(collector):
    collector.request("GET", "/v1/hosts", token="").ok()
    assert "admin token" in collector.request("DELETE", "/v1/hosts/a", token="").error(401)
    assert (collector.data / "admin-token").stat().st_mode & 0o777 == 0o600


def test_it_will_not_listen_beyond_loopback_without_a_token(tmp_path):
    command = [COLLECTOR, "--data", tmp_path, "--listen", "0.0.0.0:0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "--token-file" in done.stderr


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_a_page_on_another_origin_can_neither_read_nor_write(collector, headers):
    body = Batch().add("a").upload()
    collector.request("POST", "/v1/batches", body, headers=headers, token="").error(403)
    collector.request("GET", "/v1/hosts", headers=headers, token="").error(403)
    own = collector.request("GET", "/v1/hosts", headers={"Origin": collector.url}, token="")
    assert own.ok().json()["hosts"] == []
    assert "Access-Control-Allow-Origin" not in own.headers


def test_mistakes_get_the_nearest_right_name(collector):
    assert "did you mean /v1/profile?" in collector.get("/v1/profiles").error(404)
    assert "did you mean 'from'?" in collector.get("/v1/profile", form="-1m").error(400)
    assert "more than once" in collector.get("/v1/profile", to=["now", "now"]).error(400)
    assert "NUL" in collector.get("/v1/profile", match="host=a\0b").error(400)
    wrong = collector.get("/v1/batches")
    assert (wrong.status, wrong.headers["Allow"]) == (405, "POST")


def test_a_body_past_the_limit_is_refused_however_it_is_sent(collector):
    megabyte = bytes(1 << 20)
    assert "larger than" in collector.post("/v1/batches", megabyte * 65).error(413)
    assert "larger than" in collector.post("/v1/batches", iter([megabyte] * 65)).error(413)
    with connect(collector) as client:
        client.sendall(b"POST /v1/batches HTTP/1.1\r\nHost: localhost\r\n")
        client.sendall(b"Content-Length: 99999999999\r\n\r\n")
        assert client.recv(4096).startswith(b"HTTP/1.1 413")


def test_clients_that_trickle_are_told_and_dropped(collector):
    openings = [
        b"GET /healthz HTTP/1.1\r\nSlow: ",
        b"POST /v1/batches HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n",
    ]
    clients = [connect(collector) for _ in openings]
    for client, opening in zip(clients, openings, strict=True):
        client.sendall(opening)

    def all_refused():
        collector.get("/healthz").ok()
        for client in select.select(clients, [], [], 0)[0]:
            assert client.recv(4096).startswith(b"HTTP/1.1 408")
            clients.remove(client)
            client.close()
        for client in clients:
            client.send(b"x")
        return not clients

    wait_for(all_refused, "the slow clients to be dropped", every=0.7)


def test_tls_serves_those_who_trust_it(start_collector, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make_certificate(cert, key)
    trusting = ssl.create_default_context(cafile=cert)
    collector = start_collector("--tls-cert", cert, "--tls-key", key, tls=trusting)
    assert collector.url.startswith("https://")
    collector.upload(Batch().add("a"))
    collector.tls = ssl.create_default_context()
    with pytest.raises(ssl.SSLCertVerificationError):
        collector.get("/healthz")
