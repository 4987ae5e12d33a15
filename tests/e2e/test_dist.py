"""`make dist`: one static agent, in roots that have nothing else of Tally's or of its libraries."""

import http.server
import platform
import random
import re
import shutil
import socket
import ssl
import struct
import subprocess
import threading

import pytest
from harness import AGENT, BUILD, ROOT, roots, wait_for, workloads
from harness import guest as emulated
from harness.certificates import make_certificate
from harness.marks import needs_root
from harness.servers import ADMIN_TOKEN, Server

MACHINE = platform.machine()
NAME = "collector.tally.test"
DEBIANS_AUTHORITIES = "etc/ssl/certs/ca-certificates.crt"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture(scope="module")
def dist():
    """The archive and the RPM."""
    run("make", f"BUILD={BUILD.relative_to(ROOT)}", f"dist-{MACHINE}", cwd=ROOT)
    name = BUILD / "dist" / f"tally-agent-{run(AGENT, '--version').split()[1]}"
    return f"{name}-linux-{MACHINE}.tar.gz", f"{name}-1.{MACHINE}.rpm"


def unpack(dist, root):
    (root / "usr/local").mkdir(parents=True, exist_ok=True)
    run("tar", "-C", root / "usr/local", "--strip-components=1", "-xf", dist[0])
    return root


@pytest.fixture
def bare(dist, tmp_path):
    return unpack(dist, roots.busybox(tmp_path / "root"))


@pytest.fixture
def secure(start_collector, tmp_path):
    """A collector whose certificate holds for NAME alone."""
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make_certificate(cert, key, f"DNS:{NAME}")
    context = ssl.create_default_context(cafile=cert)
    context.check_hostname = False
    collector = start_collector("--tls-cert", cert, "--tls-key", key, tls=context)
    collector.certificate = cert.read_text()
    return collector


@pytest.fixture
def name_server():
    """The loopback address of a DNS server that knows only NAME."""
    address = "127.53." + ".".join(str(random.SystemRandom().randrange(1, 255)) for _ in "xy")
    known = b"".join(bytes([len(label)]) + label.encode() for label in NAME.split(".")) + b"\0"
    record = struct.pack("!HHHIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 1)

    def serve(server):
        while (received := server.recvfrom(512))[0]:
            query, asker = received
            question = query[12 : query.index(0, 12) + 5]
            found = question == known + b"\0\1\0\1"
            header = query[:2] + struct.pack("!5H", 0x8180, 1, found, 0, 0)
            server.sendto(header + question + record * found, asker)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((address, 53))
        thread = threading.Thread(target=serve, args=[server], daemon=True)
        thread.start()
        yield address
        server.sendto(b"", (address, 53))
        thread.join()


@pytest.fixture
def start_inside(start_server):
    def start(root, url, token=ADMIN_TOKEN):
        write(root / "etc/token", token)
        words = ["tally-agent", "run", "--collector", url, "--collector-token-file", "/etc/token"]
        words += ["--state", "/tmp/state", "--flush", "1s"]
        return start_server(Server, words, prefix=roots.inside(root))

    return start


def by_name(collector):
    return collector.url.replace("127.0.0.1", NAME)


def see_whole_stacks(root, collector, spawn, *flags):
    """The program has no frame pointers, and exists only inside the root."""
    name = f"split-{random.SystemRandom().randrange(10**8)}"
    shutil.copy(workloads.build("split.c", *flags), root / "bin" / name)
    spawn(*roots.inside(root), name, "60")

    def both():
        folded = collector.get("/v1/profile", format="folded", match=f"comm={name}").ok().text
        return all(re.search(rf"\b_start;.*;main;{f}", folded) for f in wanted)

    wanted = ["three_quarters", "one_quarter"]
    wait_for(both, "stacks from the program's entry to its two functions", every=0.3)


@needs_root
def test_it_profiles_with_only_busybox(bare, secure, name_server, start_inside, spawn):
    write(bare / "etc/resolv.conf", f"nameserver {name_server}\n")
    write(bare / DEBIANS_AUTHORITIES, secure.certificate)
    agent = start_inside(bare, by_name(secure), secure.token)
    see_whole_stacks(bare, secure, spawn, "-static")
    assert agent.stop() == 0


@needs_root
@pytest.mark.long
@pytest.mark.parametrize("release", roots.DEBIAN)
def test_it_profiles_in_debian(dist, release, secure, name_server, start_inside, spawn, tmp_path):
    root = unpack(dist, roots.copy(roots.debian(release), tmp_path / "root"))
    assert (root / "etc/debian_version").read_text().startswith(str(release))
    write(root / "etc/resolv.conf", f"nameserver {name_server}\n")
    write(root / DEBIANS_AUTHORITIES, secure.certificate)
    agent = start_inside(root, by_name(secure), secure.token)
    # A program built here needs a later glibc than Debian 11 has.
    see_whole_stacks(root, secure, spawn, *(["-static"] if release == 11 else []))

    # This stack leads through the root's own C library.
    script = "i=0; while [ $i -lt 300000 ]; do i=$((i + 1)); done"
    record = ["tally-agent", "record", "-o", "/tmp/sh.tally", "--", "sh", "-c", script]
    run(*roots.inside(root), *record)
    report = run(*roots.inside(root), "tally-agent", "report", "--format=folded", "/tmp/sh.tally")
    stacks = workloads.read_folded(report)
    rooted = sum(weight for stack, weight in stacks.items() if "__libc_start_main" in stack)
    assert rooted > 0.8 * sum(stacks.values())
    assert agent.stop() == 0


@needs_root
@pytest.mark.parametrize(
    "authorities",
    [
        "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "etc/pki/tls/certs/ca-bundle.crt",
        "etc/ssl/ca-bundle.pem",
        "etc/ssl/cert.pem",
    ],
)
def test_it_uses_the_hosts_authorities_and_none_of_its_modules(
    bare, secure, start_inside, authorities
):
    write(bare / "etc/nsswitch.conf", "hosts: resolve sss\npasswd: sss\n")
    write(bare / "etc/hosts", f"127.0.0.1 {NAME}\n")
    write(bare / authorities, secure.certificate)
    start_inside(bare, by_name(secure), secure.token)
    wait_for(lambda: secure.json("/v1/hosts")["hosts"], "the first batch")


@needs_root
@pytest.mark.parametrize("has_authorities", [False, True])
def test_it_refuses_a_collector_that_the_host_does_not_trust(
    bare, secure, start_inside, tmp_path, has_authorities
):
    write(bare / "etc/hosts", f"127.0.0.1 {NAME}\n")
    if has_authorities:
        (bare / "etc/ssl").mkdir()
        make_certificate(bare / "etc/ssl/cert.pem", tmp_path / "other.key", f"DNS:{NAME}")
    agent = start_inside(bare, by_name(secure), secure.token)
    wait_for(lambda: "--collector-ca-file" in agent.log, "the agent to give the remedy")
    assert not secure.json("/v1/hosts")["hosts"]


@needs_root
def test_no_reply_leads_into_a_library_that_was_left_out(bare, start_inside):
    statuses = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            statuses.append([401, 302][len(statuses) % 2])
            self.send_response(statuses[-1])
            self.send_header("WWW-Authenticate", "Negotiate YWJj")
            self.send_header("Location", "ldap://127.0.0.1:1/")
            self.send_header("Set-Cookie", "a=b; Domain=tally.test")
            self.send_header("Alt-Svc", 'h3=":1"')
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_POST = answer

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        agent = start_inside(bare, f"http://127.0.0.1:{proxy.server_port}")
        wait_for(lambda: len(statuses) >= 3 or agent.process.poll(), "three requests")
        assert agent.stop() == 0
        proxy.shutdown()


def test_the_notices_cover_every_library_of_the_ordinary_build(dist, tmp_path):
    notices = (unpack(dist, tmp_path) / "usr/local/share/doc/tally-agent/NOTICES").read_text()
    libraries = re.findall(r"NEEDED.*\[(lib.*)\]", run("readelf", "-d", AGENT))
    assert len(libraries) > 10
    owners = run("dpkg-query", "--search", *(f"*/{MACHINE}-linux-gnu/{name}" for name in libraries))
    packages = re.findall(r"^[^:\n]+", owners, re.M)
    for source in run("dpkg-query", "--show", "--showformat=${source:Package} ", *packages).split():
        assert f"apt-get source {source}=" in notices
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices


@needs_root
def test_the_rpm_installs_keeps_a_changed_config_and_is_removed(dist, tmp_path):
    root = roots.busybox(tmp_path / "root")
    rpm = ["rpm", "--root", root, "--dbpath", "/var/lib/rpm"]
    needs = run(*rpm, "--query", "--requires", "--package", dist[1]).splitlines()
    assert {need for need in needs if not need.startswith("rpmlib(")} == {"/bin/sh"}

    # No package of this root owns its shell.
    assert "systemctl enable --now tally-agent" in run(*rpm, "--install", "--nodeps", dist[1])
    assert run(*rpm, "--verify", "--nodeps", "tally-agent") == ""
    assert run("chroot", root, "/usr/bin/tally-agent", "--version") == run(AGENT, "--version")
    assert (root / "usr/share/man/man1/tally-agent-run.1.gz").exists()
    unit = (root / "usr/lib/systemd/system/tally-agent.service").read_text()
    assert unit == (ROOT / "agent/dist/tally-agent.service").read_text()
    run("systemd-sysusers", f"--root={root}")
    assert (root / "etc/passwd").read_text().startswith("tally-agent:")

    write(root / "etc/tally/agent.conf", "host = mine\n")
    write(root / "var/lib/tally-agent/spool", "kept")
    run(*rpm, "--upgrade", "--replacepkgs", "--nodeps", dist[1])
    assert (root / "etc/tally/agent.conf").read_text() == "host = mine\n"
    run(*rpm, "--erase", "tally-agent")
    assert not [path for path in (root / "usr").rglob("*") if "tally" in path.name]
    assert (root / "var/lib/tally-agent/spool").exists()


@pytest.mark.long
def test_the_static_agent_profiles_on_arm64(guest, tmp_path):
    static = shutil.copy(emulated.AGENT.parent / "static/tally-agent", tmp_path / "static-agent")
    script = """
        mv /lib /no-lib
        static-agent record -o profile -- split 1
        static-agent report --format=folded profile >folded
    """
    result = guest(script, [static, emulated.build("split.c", "-static")], count_instructions=False)
    assert re.search(r"\b_start;.*;main;three_quarters", result.text("folded"))
