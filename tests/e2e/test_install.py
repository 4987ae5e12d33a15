"""`make install` and `make deb`, used from outside the checkout."""

import os
import re
import shutil
import socket
import subprocess

import pytest
from harness import AGENT, BUILD, ROOT, wait_for, workloads
from harness.marks import needs_root
from harness.servers import Server

PARTS = ["agent", "collector"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make(*words):
    run("make", f"BUILD={BUILD.relative_to(ROOT)}", *words, cwd=ROOT)


def package(part):
    version = run(AGENT, "--version").split()[1]
    return next(BUILD.glob(f"tally-{part}_{version}_*.deb"))


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    make("deb")
    root = tmp_path_factory.mktemp("root")
    for part in PARTS:
        run("dpkg", "-x", package(part), root)
    return root


def test_install_honours_prefix_and_destdir_and_keeps_a_config(tmp_path):
    config = tmp_path / "etc/tally/agent.conf"
    config.parent.mkdir(parents=True)
    config.write_text("host = mine\n")
    make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt/tally")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["etc", "opt"]
    assert config.read_text() == "host = mine\n"
    assert (tmp_path / "opt/tally/share/doc/tally-collector/grafana-dashboard.json").exists()
    for part in PARTS:
        program = f"/opt/tally/bin/tally-{part}"
        assert re.fullmatch(rf"tally-{part} [\d.]+\n", run(f"{tmp_path}{program}", "--version"))
        assert "Examples:" in run(f"{tmp_path}{program}", "--help")
        unit = tmp_path / f"opt/tally/lib/systemd/system/tally-{part}.service"
        assert f"ExecStart={program} " in unit.read_text()


def test_the_agents_package_has_nothing_of_the_collectors(unpacked):
    depends = {part: run("dpkg-deb", "-f", package(part), "Depends") for part in PARTS}
    assert "libsqlite3" in depends["collector"]
    assert not re.search("sqlite|debuginfod|node|tally", depends["agent"])
    assert "collector" not in run("dpkg-deb", "-c", package("agent"))


@needs_root
def test_the_packages_profile_this_host_with_their_own_configs(
    unpacked, start_server, spawn, public_path
):
    """Each runs as its unit says, but on a free port, and with a /var/lib that only it sees."""
    root = shutil.copytree(unpacked, public_path / "root")
    root.chmod(0o755)

    def start(part, uid, *flags):
        unit = (root / f"lib/systemd/system/tally-{part}.service").read_text()
        assert "AF_NETLINK" in re.search("^RestrictAddressFamilies=.*", unit, re.M)[0]
        words = re.sub("/usr|/etc", rf"{root}\g<0>", re.search("ExecStart=(.*)", unit)[1]).split()
        granted = " ".join(re.findall("AmbientCapabilities=(.*)", unit)).split()
        capabilities = ",".join(["-all", *(f"+{name[4:].lower()}" for name in granted)])
        state = root / f"var/lib/tally-{part}"
        state.mkdir(mode=0o700, parents=True)
        os.chown(state, uid, uid)
        prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/lib && exec "$@"']
        prefix += [state.parent, "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        prefix += [f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"]
        return start_server(Server, [*words, *flags], prefix=prefix)

    collector = start("collector", 61001)
    agent = start("agent", 61002, "--collector", collector.url, "--flush", "1s")
    spawn(workloads.build("split.c"), "60")

    def drawn():
        return "three_quarters" in collector.get("/v1/profile", format="svg").ok().text

    wait_for(drawn, "a flame graph", every=0.3)

    # Another user's server on loopback gets no profile, and root's does not get the token.
    agent.stop()
    for uid in [61003, 0]:
        os.seteuid(uid)
        try:
            other = socket.create_server(("127.0.0.1", 0))
        finally:
            os.seteuid(0)
        with other:
            other.settimeout(60)
            agent.command[-3] = f"http://127.0.0.1:{other.getsockname()[1]}"
            agent.start()
            with other.accept()[0] as connection:
                request = connection.recv(65536)
            if uid:
                assert request == b""
                wait_for(lambda: "belongs to another user" in agent.log, "the agent to say why")
            else:
                assert b"/v1/" in request and b"Authorization" not in request
            agent.kill()


@pytest.mark.parametrize(("part", "worst_exposure"), [("agent", 35), ("collector", 20)])
def test_systemd_accepts_the_unit_and_finds_it_hardened(unpacked, tmp_path, part, worst_exposure):
    unit = tmp_path / f"tally-{part}.service"
    text = (unpacked / "lib/systemd/system" / unit.name).read_text()
    unit.write_text(text.replace("=/usr/bin/tally", f"={unpacked}/usr/bin/tally"))
    command = ["systemd-analyze", "verify", "--man=no", unit]
    verified = subprocess.run(command, capture_output=True, text=True)
    assert unit.name not in verified.stderr
    run("systemd-analyze", "security", "--offline=true", f"--threshold={worst_exposure}", unit)


def test_every_command_has_a_man_page_with_its_options(unpacked):
    commands = re.findall(r"^  ([a-z]+)  ", run(AGENT, "--help"), re.M)
    assert "record" in commands
    for words in [["tally-collector"], *(["tally-agent", command] for command in commands)]:
        path = unpacked / f"usr/share/man/man1/{'-'.join(words)}.1.gz"
        page = run("man", "--nh", "-l", path, env=os.environ | {"LC_ALL": "C"})
        usage = run(unpacked / "usr/bin" / words[0], *words[1:], "--help")
        assert set(re.findall(r"--[a-z-]+", usage)) <= set(re.findall(r"--[a-z-]+", page))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tally-agent re", ["record", "report"]),
        ("tally-agent record --call", ["--call-graph"]),
        ("tally-agent record --call-graph f", ["fp"]),
        ("tally-collector --raw", ["--raw-retention"]),
    ],
)
def test_bash_completes_commands_and_options(unpacked, line, expected):
    script = f"""
        . /usr/share/bash-completion/bash_completion
        . {unpacked}/usr/share/bash-completion/completions/tally-agent
        PATH={unpacked}/usr/bin:$PATH COMP_LINE='{line}' COMP_WORDS=({line})
        COMP_POINT=${{#COMP_LINE}} COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _tally $COMP_WORDS; echo "${{COMPREPLY[@]}}"
    """
    assert run("bash", "-c", script).split() == expected
