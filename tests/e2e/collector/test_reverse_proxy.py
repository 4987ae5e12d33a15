"""The collector behind a real nginx: bare, and with the recipe of docs/proxy.md."""

import copy
import os
import re
import ssl
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import pytest
from harness import ROOT, wait_for
from harness.batches import Batch
from harness.certificates import make_certificate
from harness.nginx import free_address, start_nginx

RECIPE = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/proxy.md").read_text(), re.S)[1]
BARE = "server { listen 443; location / { proxy_pass http://127.0.0.1:7470; } }"
CAPTURE = {"duration": "60s"}


@pytest.fixture
def behind(collector, spawn, tmp_path):
    """Starts nginx as this user, even as root, and returns a client of the collector through it."""

    def start(block):
        client = copy.copy(collector)
        client.listen = free_address()
        client.url = f"http://{client.listen}"
        if "ssl_certificate" in block:
            make_certificate(tmp_path / "cert.pem", tmp_path / "key.pem")
            client.tls = ssl.create_default_context(cafile=tmp_path / "cert.pem")
            client.url = f"https://{client.listen}"
        block = block.replace("listen 443", f"listen {client.listen}")
        block = block.replace("127.0.0.1:7470", collector.listen).replace(
            "/etc/tally", str(tmp_path)
        )
        start_nginx(spawn, tmp_path, block)
        return client

    return start


def test_a_bare_proxy_of_the_collectors_own_user_lets_nobody_in(collector, behind):
    proxied = behind(BARE)
    collector.request("GET", "/v1/profile", token="").ok()
    assert "proxy" in proxied.request("GET", "/v1/profile", token="").error(401)
    proxied.request("POST", "/v1/batches", Batch().add("a").upload(), token="").error(401)

    # With a token it works, and no link names the collector's own port.
    started = proxied.request("POST", "/v1/captures", CAPTURE, headers={"Origin": proxied.url})
    for link in (started.ok().json()["profile"], proxied.upload(Batch().add("a"))["profile"]):
        assert urljoin(proxied.url, link).startswith(f"{proxied.url}/v1/profile?")


def test_the_usual_host_header_without_a_port_is_no_foreign_origin(behind):
    lines = "proxy_set_header Host $host; proxy_set_header X-Forwarded-Proto $scheme; proxy_pass"
    proxied = behind(BARE.replace("proxy_pass", lines))
    proxied.request("GET", "/v1/profile", token="").error(401)
    proxied.request("POST", "/v1/captures", CAPTURE, headers={"Origin": proxied.url}).ok()
    proxied.request("POST", "/v1/captures", CAPTURE, headers={"Origin": "http://x.test"}).error(403)


def test_the_recipe(collector, behind):
    proxied = behind(RECIPE)
    refused = proxied.request("GET", "/v1/profile", token="")
    assert (refused.status, bool(refused.headers["Tally-Version"])) == (401, True)

    large = Batch()
    for _ in range(6000):
        large.add(os.urandom(250).hex())
    assert len(large.upload()) > 1_400_000
    assert proxied.upload(large)["profile"].startswith(f"{proxied.url}/v1/profile?")

    proxied.request("GET", "/v1/hosts", headers={"Cookie": "session=" + "c" * 13_000}).ok()
    proxied.request("POST", "/v1/captures", CAPTURE, headers={"Origin": "http://x.test"}).error(403)

    poll = {"agent": "ab" * 16, "run": "cd" * 16, "host": "h"}
    known = proxied.json("/v1/commands", **poll)["known"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(proxied.json, "/v1/commands", known=known, **poll)
        wait_for(lambda: "waiting_agents 1" in collector.get("/metrics").text, "the poll")
        started = proxied.request("POST", "/v1/captures", CAPTURE, headers={"Origin": proxied.url})
        assert waiting.result()["captures"][0]["id"] == started.ok().json()["id"]
    assert "POST /v1/captures answered 201, forwarded for 127.0.0.1" in collector.log


def test_the_recipe_under_a_path(behind):
    prefix = "location /tally/ { proxy_set_header X-Forwarded-Prefix /tally;"
    proxied = behind(RECIPE.replace("location / {", prefix))
    assert "<html" in proxied.get("/tally/").ok().text
    started = proxied.post("/tally/v1/captures", CAPTURE).ok()
    assert proxied.json(started.headers["Location"])["id"] == started.json()["id"]
    assert started.json()["profile"].startswith(f"{proxied.url}/tally/v1/profile?")


@pytest.mark.parametrize(
    ("headers", "base"),
    [
        ({"Forwarded": 'for=a;host="t.test:8443";proto=https, host=b'}, "https://t.test:8443"),
        ({"X-Forwarded-Host": "t.test, inner", "X-Forwarded-Port": "81"}, "http://t.test:81"),
        ({"Host": "t.test", "X-Forwarded-Proto": "HTTPS", "X-Forwarded-Port": "443"}, "https://t.test"),
        ({"X-Forwarded-Host": "a/<b>", "X-Forwarded-Prefix": "//t.test"}, ""),
        ({"Via": "1.1 proxy"}, ""),
        ({"X-Real-IP": "192.0.2.1"}, ""),
    ],
)  # fmt: skip
def test_forwarding_headers_shape_links_and_call_for_a_token(collector, headers, base):
    body = Batch().add("a").upload()
    collector.request("POST", "/v1/batches", body, headers=headers, token="").error(401)
    reply = collector.request("POST", "/v1/batches", body, headers=headers).ok()
    assert reply.json()["profile"].startswith(f"{base}/v1/profile?")


def test_headers_may_take_24_kib_however_they_are_made_up(collector):
    def status(**headers):
        return collector.request("GET", "/v1/hosts", headers=headers).status

    assert status(Cookie="a=" + "c" * 24_000) == status(Other="c" * 24_000) == 200
    assert status(Cookie="; ".join(f"a{i:04}=c" for i in range(2500))) == 200
    assert status(**{f"A{i:02}": "c" * 600 for i in range(39)}) == 200
    assert status(Cookie="a=" + "c" * 25_000) == status(Other="c" * 25_000) == 431
