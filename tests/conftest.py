import http.server
import itertools
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from harness import guest as emulated
from harness import workloads
from harness.clickhouse import Cluster
from harness.fleet import Bursts
from harness.servers import Agent, Collector

pytest_plugins = ["harness.cleanup"]


@pytest.fixture
def start_server(tmp_path):
    """Starts a Server in a folder of its own, and ends it with the test."""
    servers, numbers = [], itertools.count()

    def start(kind, *arguments, **options):
        folder = tmp_path / f"{kind.__name__.lower()}-{next(numbers)}"
        servers.append(kind(folder, *arguments, **options))
        return servers[-1].start()

    yield start
    for server in reversed(servers):
        server.kill()
        print(f"--- log of {server.folder.name}\n{server.log[-4000:]}")


@pytest.fixture
def start_collector(start_server):
    return lambda *flags, **options: start_server(Collector, *flags, **options)


@pytest.fixture
def start_agent(start_server):
    return lambda url, *flags, **options: start_server(Agent, url, *flags, **options)


@pytest.fixture
def collector(start_collector):
    return start_collector()


@pytest.fixture
def spawn():
    """subprocess.Popen for a process that ends with the test."""
    processes = []

    def start(*command, **options):
        processes.append(subprocess.Popen([str(word) for word in command], **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def bursts(spawn):
    return Bursts(spawn)


@pytest.fixture(scope="session")
def steps():
    return workloads.build("steps.c")


@pytest.fixture(scope="module")
def clickhouse(tmp_path_factory):
    """One server."""
    with Cluster(tmp_path_factory.mktemp("clickhouse"), shards=1) as servers:
        yield servers.start().servers[0]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two shards of ClickHouse, with no ZooKeeper."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as servers:
        yield servers.start()


@pytest.fixture
def stub_server():
    """Stands in for a debuginfod server. It holds its answers until `go` is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            server.go.wait()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.body)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.paths, server.go, server.body = [], threading.Event(), b""
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.go.set()
    server.shutdown()


@pytest.fixture
def public_path():
    """A scratch folder that any user can reach and write, which tmp_path is not."""
    path = Path(tempfile.mkdtemp(prefix="tally-test-"))
    path.chmod(0o777)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    """guest(script, files): see harness.guest.run()."""
    if not emulated.AGENT.exists():
        pytest.skip("the arm64 agent is not built: run `make guest`")
    return lambda *arguments, **options: emulated.run(
        tmp_path_factory.mktemp("guest"), *arguments, **options
    )
