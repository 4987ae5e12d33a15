"""Each program's /openapi.json, held against its route table and its real replies."""

import re
import time

import jsonschema
import pytest
from harness import AGENT, pprofs, wait_for, workloads
from harness.answers import minutes_ago, windows
from harness.batches import Batch
from harness.marks import needs_root
from harness.querier import CPU, SERVICE
from harness.servers import Server


class Described:
    """Sends requests, checks each reply against the description, and remembers what it covered."""

    def __init__(self, server):
        self.server = server
        self.document = server.request("GET", "/openapi.json", token="").ok().json()
        self.operations = {
            (method.upper(), path): operation
            for path, methods in self.document["paths"].items()
            for method, operation in methods.items()
        }
        self.succeeded = set()

    def resolve(self, item):
        if "$ref" not in item:
            return item
        _, _, kind, name = item["$ref"].split("/")
        return self.document["components"][kind][name]

    def closed(self, schema):
        """The schema with its parts joined, and allowing no field that it does not describe."""
        schema = dict(self.resolve(schema))
        for part in map(self.closed, schema.pop("allOf", [])):
            schema["type"] = "object"
            schema["properties"] = schema.get("properties", {}) | part["properties"]
            schema["required"] = sorted({*schema.get("required", []), *part.get("required", [])})
        if "properties" in schema:
            schema["properties"] = {k: self.closed(v) for k, v in schema["properties"].items()}
            schema["additionalProperties"] = False
        if "items" in schema:
            schema["items"] = self.closed(schema["items"])
        if "anyOf" in schema:
            schema["anyOf"] = list(map(self.closed, schema["anyOf"]))
        return schema

    def validate(self, value, content):
        jsonschema.validate(value, self.closed(content["application/json"]["schema"]))

    def call(self, method, path, body=None, id=None, **params):
        operation = self.operations[method, path]
        headers = {}
        if isinstance(body, dict):
            headers["Content-Type"] = "application/json"
            self.validate(body, operation["requestBody"]["content"])
        url = path.replace("{id}", id or "")
        reply = self.server.request(method, url, body, params, headers).ok()
        content = operation["responses"][str(reply.status)]["content"]
        kind = reply.headers.get_content_type()
        assert kind in content
        self.succeeded.add((method, path))
        if kind == "application/json":
            self.validate(reply.json(), content)
            return reply.json()
        return None

    def assert_matches_the_route_table(self):
        metrics = self.server.get("/metrics").text
        assert set(re.findall('method="(.*?)",route="(.*?)"', metrics)) == set(self.operations)
        for (method, path), operation in self.operations.items():
            parameters = map(self.resolve, operation.get("parameters", []))
            described = {p["name"] for p in parameters if p["in"] == "query"}
            path = path.replace("{id}", "x")
            refusal = self.server.request(method, path, params={"xyzzy": 1})
            self.validate(
                refusal.json(), self.resolve(operation["responses"]["default"])["content"]
            )
            assert refusal.status == 400
            error = refusal.json().get("error", refusal.json())
            taken = error["message"].split(" takes ")[1].split(", ")
            assert set(taken) == (described or {"none"}), path

            anonymous = self.server.request(method, path, params={"xyzzy": 1}, token="")
            is_open = not operation["security"] or {} in operation["security"]
            assert anonymous.status == (400 if is_open else 401), path

    def call_the_rest(self):
        """Every GET that needs no argument; after which no operation may be left untried."""
        for method, path in set(self.operations) - self.succeeded:
            if list(self.operations[method, path]["responses"]) == ["default"]:
                continue
            assert method == "GET" and "{" not in path, f"{method} {path} was never tried"
            self.call(method, path)


@pytest.fixture
def described(collector):
    return Described(collector)


def upload_a_fleet(described, stripped_id):
    start = time.time() - 1800
    for host in range(8):
        for window in [1, 2, 3, 5]:
            batch = Batch(f"h{host}", start + 10 * window, window=window, labels={"zone": "a"})
            batch.add("main;work", 100).add([(stripped_id, "split", 16, 20, "")], 5, ending=4)
            batch.reading(lost=9, lost_weight=90_000_000)
            batch.reading("cycles", count=1000 if host else 900_000, group=1, running_ns=5 * 10**9)
            batch.reading("instructions", count=2000, group=1, running_ns=5 * 10**9)
            described.call("POST", "/v1/batches", batch.upload())


def call_as_grafana_does(described):
    target = {"profileTypeID": CPU, "labelSelector": "{}"}
    for method, request in [
        ("GetProfileStats", {}),
        ("ProfileTypes", {"start": "1000"}),
        ("LabelNames", {}),
        ("LabelValues", {"name": "zone"}),
        ("Series", {}),
        ("SelectSeries", target | {"step": 15, "groupBy": ["host"]}),
        ("SelectMergeStacktraces", target),
        ("SelectMergeStacktraces", target | {"format": "PROFILE_FORMAT_PPROF"}),
        ("SelectMergeProfile", target),
        ("Diff", {"left": target, "right": target}),
    ]:
        assert described.call("POST", SERVICE + method, request)
    described.call("POST", "/settings.v1.SettingsService/Get", {})
    for format in ["json", "dot"]:
        described.call("GET", "/pyroscope/render", query=CPU, format=format)
    described.call("GET", "/pyroscope/render-diff", leftQuery=CPU, rightQuery=CPU)


def test_the_collectors_description_is_true(described):
    described.assert_matches_the_route_table()
    described.call("GET", "/v1/profile")
    symbols = described.call("PUT", "/v1/symbols", workloads.build("split.c").read_bytes())
    upload_a_fleet(described, "ab12")
    call_as_grafana_does(described)
    described.call("POST", "/v1/import", b"a;b 1\n", format="folded")
    for path in ["/ingest", "/pyroscope/ingest"]:
        described.call("POST", path, b"a;b 1\n", name="shop")
    for path in ["/push.v1.PusherService/Push", "/v1development/profiles"]:
        described.call("POST", path, {})
    described.call("GET", "/v1/profile", format="otlp")
    for format in ["json", "top", "folded", "pprof", "svg"]:
        described.call("GET", "/v1/profile", format=format)
        described.call("GET", "/v1/diff", format=format, base_match="host=~h[0-3]")
    described.call("GET", "/v1/diff", basis="share", base_match="host=~h[0-3]")
    for minute, batch in enumerate(windows("stepping", minutes_ago(50), 40, 60, capture="steps")):
        batch.add("main;a", 5000).add(
            "main;b", 500 + 500 * (minute > 20), build_id=str(minute > 20)
        )
        described.call("POST", "/v1/batches", batch.upload())
    assert described.call("GET", "/v1/regressions", capture="steps")["regressions"]
    mark = described.call("POST", "/v1/annotations", {"text": "deploy", "time": "-1m"})
    assert described.call("GET", "/v1/annotations")["annotations"]
    described.call("DELETE", "/v1/annotations/{id}", id=mark["id"])
    described.call("GET", "/v1/function", function="work")
    program, *frames = pprofs.inlined_frames()
    described.call("PUT", "/v1/symbols", program.read_bytes())
    lined = Batch(capture="lined").add(frames[::2]).add(["churn"])
    described.call("POST", "/v1/batches", lined.upload())
    lines = described.call("GET", "/v1/lines", capture="lined", function="churn")
    assert lines["lines"][0]["inlined"] and lines["without_lines"]
    described.call("GET", "/v1/timeline", function="work", by="host")
    for route in ["profile", "diff", "timeline"]:
        described.call("GET", f"/v1/{route}", group="file", focus="work", ignore="x", sort="total")
    described.call("GET", "/v1/timeline", format="csv")
    described.call("GET", "/v1/counters", per="instructions")
    described.call("GET", "/v1/labels", label="zone")
    assert described.call("GET", "/v1/counters", event="*")["metrics"]
    assert described.call("GET", "/v1/audit", event="*")["coverage"]["worst"]

    capture = described.call("POST", "/v1/captures", {"duration": "60s", "match": "host=h1"})
    agent = {"agent": "ab" * 16, "host": "h1"}
    assert described.call("GET", "/v1/commands", run="cd" * 16, **agent)["captures"]
    report = {"id": capture["id"], "state": "running"}
    described.call("POST", "/v1/commands", agent | {"captures": [report]})
    for path in ["/v1/captures", "/v1/symbols", "/v1/hosts"]:
        described.call("GET", path)
    for method in ["GET", "DELETE"]:
        described.call(method, "/v1/captures/{id}", id=capture["id"])
    described.call("DELETE", "/v1/symbols/{id}", id=symbols["build_id"])
    described.call("DELETE", "/v1/hosts/{id}", id="h2")
    assert described.call("DELETE", "/v1/data", match="host=h2")["erased"]
    token = described.call("POST", "/v1/tokens", {"match": "host=h1"})
    assert described.call("GET", "/v1/tokens")["tokens"]
    described.call("DELETE", "/v1/tokens/{id}", id=token["id"])
    described.call_the_rest()


@needs_root
def test_the_agents_description_is_true(described, start_agent):
    agent = Described(start_agent(described.server.url, "--flush", "1s"))
    agent.assert_matches_the_route_table()
    capture = agent.call("POST", "/v1/captures", {"events": "page-faults", "period": 100})
    agent.call("GET", "/v1/profile", seconds=1, format="json")
    for method in ["GET", "DELETE"]:
        agent.call(method, "/v1/captures/{id}", id=capture["id"])
    agent.call_the_rest()
    wait_for(lambda: described.call("GET", "/v1/hosts")["hosts"], "the host")
    described.call("GET", "/v1/audit", event="*")
    described.call("GET", "/v1/counters", event="*")


def test_the_description_is_true_of_an_agent_with_no_collector(start_server, tmp_path):
    agent = start_server(Server, [AGENT, "run", "--state", tmp_path, "--default-capture=off"])
    assert Described(agent).call("GET", "/v1/status")["spool"] is None
