"""ClickHouse on loopback with scratch folders: Debian's server, and a current engine in chdb."""

import contextlib
import ctypes
import os
import re
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import ROOT, wait_for
from harness.servers import Server

PROGRAM = shutil.which("clickhouse-server", path=f"{os.environ['PATH']}:/usr/sbin")
CHDB = ROOT / "tests" / "chdb"
CLUSTER = "fleet"
USER, PASSWORD = "tally", "pass: w\N{LATIN SMALL LETTER O WITH DIAERESIS}rd"

USERS = f"""<yandex>
<profiles><default><background_pool_size>4</background_pool_size></default></profiles>
<quotas><default/></quotas>
<users>
  <default><password/><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota></default>
  <{USER}><password>{PASSWORD}</password><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota></{USER}>
</users></yandex>"""


def reserve_port(stack):
    """Stays bound without listening, so that only a server that is told to can take the port."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def node(tag, port):
    return f"<{tag}><host>127.0.0.1</host><port>{port}</port></{tag}>"


def remote_servers(shards):
    """The cluster's configuration, from a list of servers for each shard."""
    text = "".join(
        "<shard><internal_replication>true</internal_replication>"
        + "".join(node("replica", server.ports["tcp_port"]) for server in shard)
        + "</shard>"
        for shard in shards
    )
    return f"<remote_servers><{CLUSTER}>{text}</{CLUSTER}></remote_servers>"


class Engine(Server):
    def sql(self, statement):
        return self.request("POST", "/", statement.encode(), token="").ok().text.strip()


def with_checksum(row):
    """A row in RowBinary, ended as the collector ends it."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return row + xxh3(row, len(row)).to_bytes(8, "little")


def documented_grants():
    """On the database `tally`, and likewise on those that new_database() names."""
    text = (ROOT / "docs" / "clickhouse.md").read_text()
    grants = re.findall(r"^(GRANT [^;]*?) TO tally;$", text, re.M)
    return grants + [g.replace(" tally.*", " test_*.*") for g in grants if " tally.*" in g]


class Chdb(Engine):
    """
    The engine cannot listen, so its cluster has one shard: itself, known by its port. Its one user
    has the grants that the manual lists, and `more_grants`.
    """

    def __init__(self, folder, stack, more_grants=()):
        if not (CHDB / "node_modules" / "chdb").exists():
            pytest.skip("needs the chdb package, which make test installs")
        super().__init__(folder, ["node", CHDB / "server.js", folder])
        self.ports = {"tcp_port": reserve_port(stack)}
        users = self.folder / "users.xml"
        grants = "".join(f"<query>{g}</query>" for g in [*documented_grants(), *more_grants])
        users.write_text(
            f"""<clickhouse><profiles><default/></profiles><users><default><password/>
            <grants>{grants}</grants></default></users></clickhouse>"""
        )
        (self.folder / "config.xml").write_text(
            f"""<clickhouse><tcp_port>{self.ports["tcp_port"]}</tcp_port>
            <users_config>{users}</users_config><access_control_improvements>
            <select_from_system_db_requires_grant>1</select_from_system_db_requires_grant>
            <table_engines_require_grant>1</table_engines_require_grant>
            </access_control_improvements>{remote_servers([[self]])}</clickhouse>"""
        )
        stack.callback(self.kill)


class ClickHouse(Engine):
    def __init__(self, folder, stack):
        if not PROGRAM:
            pytest.skip("needs clickhouse-server")
        config = Path(folder) / "config.xml"
        super().__init__(folder, [PROGRAM, f"--config-file={config}"])
        names = ["http_port", "tcp_port", "https_port", "interserver_http_port"]
        self.ports = {name: reserve_port(stack) for name in names}
        self.listen = f"127.0.0.1:{self.ports['http_port']}"
        self.url = f"http://{self.listen}"
        stack.callback(self.kill)

    def configure(self, extra=""):
        used = [name for name in self.ports if name != "https_port" or "<openSSL>" in extra]
        (self.folder / "users.xml").write_text(USERS, encoding="utf-8")
        (self.folder / "config.xml").write_text(
            f"""<yandex><logger><level>warning</level><console>1</console></logger>
            <listen_host>127.0.0.1</listen_host>
            <interserver_http_host>127.0.0.1</interserver_http_host>
            {"".join(f"<{name}>{self.ports[name]}</{name}>" for name in used)}
            <path>{self.folder}/data/</path><users_config>users.xml</users_config>
            <mark_cache_size>268435456</mark_cache_size>{extra}</yandex>"""
        )
        return self

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder)

        def ready():
            assert self.process.poll() is None, f"it exited:\n{self.log[-4000:]}"
            return is_listening(self.ports["http_port"]) and is_listening(self.ports["tcp_port"])

        wait_for(ready, "ClickHouse to listen")
        return self


def start_zookeeper(folder, stack):
    """Returns its port."""
    port, config = reserve_port(stack), folder / "zoo.cfg"
    config.write_text(
        f"dataDir={folder}/zookeeper\nclientPort={port}\nclientPortAddress=127.0.0.1\n"
        "tickTime=200\nmaxSessionTimeout=10000\nadmin.enableServer=false\nforceSync=no\n"
    )
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    process = stack.enter_context(
        subprocess.Popen(["java", "-cp", "/usr/share/java/zookeeper.jar", main, config])
    )
    stack.callback(process.kill)

    def is_serving():
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", port), 5) as probe,
        ):
            probe.sendall(b"srvr")
            return b"Mode:" in probe.makefile("rb").read()

    # It listens sooner, and ClickHouse 18 crashes on ON CLUSTER until it has been served.
    wait_for(is_serving, "ZooKeeper to serve", every=0.2)
    return port


class Cluster(contextlib.ExitStack):
    """Its servers end with the `with` block."""

    def __init__(self, folder, shards=2, replicas=1, zookeeper=False):
        super().__init__()
        self.shards = [
            [ClickHouse(Path(folder) / f"server-{s}-{r}", self) for r in range(replicas)]
            for s in range(shards)
        ]
        self.servers = [server for shard in self.shards for server in shard]
        self.zookeeper = zookeeper and start_zookeeper(Path(folder), self)
        self.configure(self.shards)

    def configure(self, shards):
        """Tells every server that the cluster is made of `shards`."""
        for number, shard in enumerate(self.shards):
            for server in shard:
                server.configure(remote_servers(shards) + self._replication(number, server))

    @contextlib.contextmanager
    def rearranged(self, shards):
        def apply(shards):
            self.configure(shards)
            for server in self.servers:
                server.sql("SYSTEM RELOAD CONFIG")

        apply(shards)
        try:
            yield
        finally:
            apply(self.shards)

    def _replication(self, number, server):
        if not self.zookeeper:
            return ""
        return f"""<zookeeper>{node("node", self.zookeeper)}</zookeeper>
            <distributed_ddl><path>/clickhouse/ddl</path></distributed_ddl>
            <macros><shard>{number}</shard><replica>{server.folder.name}</replica></macros>"""

    def start(self):
        for server in self.servers:
            server.start()
        return self

    def is_in_step(self):
        behind = "is_readonly OR is_session_expired OR absolute_delay > 60"
        return not any(s.sql(f"SELECT 1 FROM system.replicas WHERE {behind}") for s in self.servers)

    def flags(self, database):
        """What a collector needs to use it."""
        servers = self.servers[:1] if self.zookeeper else self.servers
        urls = ",".join(f"{server.url}/{database}" for server in servers)
        return ["--clickhouse", urls, "--clickhouse-cluster", CLUSTER]


def new_database():
    return f"test_{uuid.uuid4().hex}"
