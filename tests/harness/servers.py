"""The real programs, each on a free loopback port with a scratch folder."""

import http.client
import json
import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from harness import AGENT, COLLECTOR, wait_for

ADMIN_TOKEN = "admin-token-for-tests"


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)

    def ok(self):
        assert 200 <= self.status < 300, f"{self.status}: {self.body[:2000]!r}"
        return self

    def error(self, status):
        """The message of the JSON error that this must be."""
        assert self.status == status, f"{self.status}: {self.body[:2000]!r}"
        return self.json()["error"]["message"]


class Server:
    """`prefix` goes before the command, as for setpriv. `tls` is an ssl.SSLContext."""

    def __init__(self, folder, command, prefix=(), env=None, tls=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.command = [str(word) for word in (*prefix, *command)]
        self.env, self.tls = env, tls
        self.log_path = self.folder / "log"
        self.listen = "127.0.0.1:0"
        self.process = self.url = None
        self.token = ADMIN_TOKEN

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def start(self):
        """Starts it; after a stop, again on the same port and folder."""
        with self.log_path.open("ab") as log:
            before = len(self.log)
            self.process = subprocess.Popen(
                [*self.command, "--listen", self.listen],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
            )

        def announced():
            found = re.search(r"listening on (https?://[^\s,]+)\s", self.log[before:])
            assert found or self.process.poll() is None, f"it exited:\n{self.log[before:]}"
            return found

        self.url = wait_for(announced, "the server to listen", every=0.01)[1]
        self.listen = urlsplit(self.url).netloc
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns its exit status."""
        if self.process.poll() is None:
            self.process.send_signal(how)
        try:
            return self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.kill()
            raise

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def request(self, method, path, body=None, params=None, headers=None, token=None):
        """A dict is sent as JSON. The admin token goes along unless `token` is another, or ""."""
        headers = dict(headers or {})
        token = self.token if token is None else token
        if token:
            headers["Authorization"] = f"Bearer {token}"
        if isinstance(body, dict):
            body = json.dumps(body)
        if params:
            path += "?" + urlencode(params, doseq=True)
        if self.tls:
            connection = http.client.HTTPSConnection(self.listen, timeout=120, context=self.tls)
        else:
            connection = http.client.HTTPConnection(self.listen, timeout=120)
        try:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def get(self, path, /, **params):
        """Write `from_` for the parameter `from`."""
        return self.request("GET", path, params={k.rstrip("_"): v for k, v in params.items()})

    def json(self, path, /, **params):
        return self.get(path, **params).ok().json()

    def post(self, path, body, /, **params):
        return self.request("POST", path, body, {k.rstrip("_"): v for k, v in params.items()})


class Collector(Server):
    """Unless given token flags, it makes its own tokens, and requests carry the admin one."""

    def __init__(self, folder, *flags, **options):
        self.data = Path(folder) / "data"
        super().__init__(folder, [COLLECTOR, "--data", self.data, *flags], **options)

    def start(self):
        super().start()
        if (made := self.data / "admin-token").exists():
            self.token = made.read_text().strip()
        return self

    def metric(self, name):
        text = self.get("/metrics").ok().text
        return float(re.search(rf"^tally_collector_{re.escape(name)} (\S+)$", text, re.M)[1])

    def upload(self, *batches):
        """Sends Batch objects, and returns the JSON reply."""
        return self.post("/v1/batches", b"".join(b.upload() for b in batches)).ok().json()


class Opened(Server):
    """A collector that serves one file, and keeps its copy in its own folder."""

    def __init__(self, folder, path, *flags, env=os.environ):
        env = {**env, "TMPDIR": str(folder)}
        super().__init__(folder, [COLLECTOR, "--open", path, *flags], env=env)
        self.token = ""


class Agent(Server):
    def __init__(self, folder, collector_url, *flags, **options):
        self.state = Path(folder) / "state"
        token_file = Path(folder) / "token"
        command = [AGENT, "run", "--collector", collector_url, "--state", self.state]
        super().__init__(folder, [*command, "--token-file", token_file, *flags], **options)
        token_file.write_text(ADMIN_TOKEN)
