"""A real Prometheus, which scrapes some servers every second as the job "tally"."""

import json
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import urlopen

from harness.nginx import free_address


class Prometheus:
    def __init__(self, spawn, folder, servers, rules=()):
        job = {"job_name": "tally", "static_configs": [{"targets": [s.listen for s in servers]}]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [job],
            "rule_files": list(map(str, rules)),
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self.address = free_address()
        flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"]
        spawn("prometheus", *flags, f"--web.listen-address={self.address}")

    def query(self, expression):
        """[(labels, value)], which is empty while Prometheus starts."""
        try:
            with urlopen(f"http://{self.address}/api/v1/query?query={quote(expression)}") as reply:
                rows = json.load(reply)["data"]["result"]
        except HTTPError as refusal:
            assert refusal.code == 503, f"{expression}: {refusal.read()}"
            return []
        except URLError:
            return []
        return [(row["metric"], float(row["value"][1])) for row in rows]

    def values(self, expression):
        return [value for _, value in self.query(expression)]
