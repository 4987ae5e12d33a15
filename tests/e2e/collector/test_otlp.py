"""OTLP profiles, in and out. OpenTelemetry's own classes encode and decode every message."""

import copy
import gzip
import json
import random
import re
import subprocess
from collections import Counter

import pytest
from harness import AGENT, ROOT, conda, wait_for
from harness.answers import minutes_ago, store
from harness.batches import PERIOD, Batch
from harness.pushes import CPU, NS, Profile, ingest, multipart, push_request
from harness.workloads import build, read_folded

# isort: split
import otlp_pb2

START = minutes_ago(20)
ROUTE, PROTOBUF, JSON = "/v1development/profiles", "application/x-protobuf", "application/json"
BUILD_ID = "process.executable.build_id.gnu"


@pytest.fixture(scope="module")
def codec():
    """Turns a dict in OTLP's JSON into bytes, and bytes into a dict."""
    prefix = conda.install("opentelemetry", "opentelemetry-proto=1.45.1")
    command = [prefix / "bin" / "python", "-I", ROOT / "tests" / "clients" / "otlp_codec.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:

        def convert(given, kind="Request"):
            encoding = isinstance(given, dict)
            print(json.dumps([kind, given if encoding else given.hex()]), file=it.stdin, flush=True)
            found = json.loads(it.stdout.readline())
            assert found is not None, "it has fields that the schema lacks"
            return bytes.fromhex(found) if encoding else found

        yield convert


def value_of(value):
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


class Request:
    def __init__(self):
        tables = ["mapping", "location", "function", "link", "attribute", "stack"]
        self.tables = {f"{name}Table": [{}] for name in tables} | {"stringTable": [""]}
        self.message = {"resourceProfiles": [], "dictionary": self.tables}

    def index(self, table, row):
        rows = self.tables[f"{table}Table"]
        if row not in rows:
            rows.append(row)
        return rows.index(row)

    def attributes(self, pairs):
        rows = [{"keyStrindex": self.index("string", k), "value": value_of(v)} for k, v in pairs]
        return [self.index("attribute", row) for row in rows]

    def type(self, text):
        name, unit = (self.index("string", part) for part in text.split("/"))
        return {"typeStrindex": name, "unitStrindex": unit}

    def named(self, *names, kind="go"):
        """A location. Its inlined functions come first."""
        rows = [{"nameStrindex": self.index("string", name)} for name in names]
        lines = [{"functionIndex": self.index("function", row), "line": "7"} for row in rows]
        kinds = self.attributes([("profile.frame.type", kind)])
        return self.index("location", {"lines": lines, "attributeIndices": kinds})

    def native(self, build_id, address, start=0x1000):
        ids = [("process.executable.build_id.htlhash", "ab" * 16), (BUILD_ID, build_id)]
        mapping = {
            "memoryStart": str(start),
            "memoryLimit": str(start + 0x100000),
            "fileOffset": "4096",
            "filenameStrindex": self.index("string", "app"),
            "attributeIndices": self.attributes(ids),
        }
        location = {"mappingIndex": self.index("mapping", mapping), "address": str(address)}
        kinds = self.attributes([("profile.frame.type", "native")])
        return self.index("location", location | {"attributeIndices": kinds})

    def sample(self, stack, values=(), times=0, attributes=()):
        locations = [self.named(f) if isinstance(f, str) else f for f in reversed(stack)]
        return {
            "stackIndex": self.index("stack", {"locationIndices": locations}),
            "attributeIndices": self.attributes(attributes),
            "values": list(map(str, values)),
            "timestampsUnixNano": [str(START * NS + n) for n in range(times)],
        }

    def profile(self, kind, *samples, period=None, start=START):
        made = {"sampleType": self.type(kind), "samples": list(samples)}
        if period:
            made |= {"periodType": self.type("cpu/nanoseconds"), "period": str(period)}
        return made | {"timeUnixNano": str(start * NS), "durationNano": str(5 * NS)}

    def add(self, resource, *profiles):
        pairs = [{"key": key, "value": value_of(value)} for key, value in resource.items()]
        scopes = [{"scope": {"name": "test"}, "profiles": list(profiles)}]
        each = {"resource": {"attributes": pairs}, "scopeProfiles": scopes}
        self.message["resourceProfiles"].append(each)
        return self


def post(collector, body, token=None, **headers):
    headers = {"Content-Type": JSON if isinstance(body, dict) else PROTOBUF} | headers
    return collector.request("POST", ROUTE, body, None, headers, token)


def refusal(reply, status=400):
    assert reply.status == status, reply.body
    if reply.headers["Content-Type"] == JSON:
        return reply.json()["message"]
    return otlp_pb2.Status.FromString(reply.body).message


def answer(collector, **params):
    return collector.json("/v1/profile", capture="otlp", **params)


def stacks(collector, **params):
    params = {"capture": "otlp", "format": "folded"} | params
    return read_folded(collector.get("/v1/profile", **params).ok().text)


def of_a_host():
    """As the eBPF profiler sends it: a resource for each process, and timestamps with no values."""
    r = Request()
    read = r.named("ksys_read", kind="kernel")
    for pid, name, more in [
        (1, "nginx", {}),
        (2, "nginx", {}),
        (3, "python3", {"service.name": "shop"}),
    ]:
        inner = r.named("pay", kind="cpython") if more else r.named("copy", "serve")
        thread = [("thread.name", f"worker{pid}"), ("thread.id", pid), ("cpu.logical_number", 0)]
        on_cpu = r.sample(["main", inner, read], times=pid, attributes=thread)
        r.add(
            {"host.name": "web-1", "process.pid": pid, "process.executable.name": name} | more,
            r.profile("samples/count", on_cpu, period=50_000_000),
            r.profile("off_cpu/nanoseconds", r.sample(["main", read], [100, 20], times=2)),
        )
    return r


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_a_whole_hosts_profiles(collector, codec, encoding):
    request = of_a_host()
    # A resource's text may be in the dictionary too.
    key, value = (request.index("string", text) for text in ["deployment.environment", "prod"])
    pair = {"keyStrindex": key, "value": {"stringValueStrindex": value}}
    secret = {"key": "process.command_line", "value": value_of("shop --password x")}
    nested = {"key": "list", "value": {"arrayValue": {"values": [{"boolValue": True}]}}}
    request.message["resourceProfiles"][2]["resource"]["attributes"] += [pair, secret, nested]
    packed = codec(request.message)
    for _ in range(2):
        if encoding == "json":
            assert post(collector, request.message).ok().json() == {}
        else:
            reply = post(collector, gzip.compress(packed), **{"Content-Encoding": "gzip"}).ok()
            assert (reply.headers["Content-Type"], reply.body) == (PROTOBUF, b"")

    assert stacks(collector, match="service_name=nginx,host=web-1") == {
        ("nginx", "main", "serve", "copy", "ksys_read"): 150_000_000
    }
    assert answer(collector, match="thread=worker2", value="samples")["total"] == 2
    shop = answer(collector, match="service_name=shop,deployment_environment=prod")
    kinds = dict(zip(shop["names"], shop["kinds"], strict=True))
    assert (shop["total"], kinds["pay"], kinds["ksys_read"]) == (150_000_000, "python", "kernel")
    assert shop["audit"]["events"][0]["count"] is None
    waits = answer(collector, event="off_cpu")
    assert (waits["total"], waits["samples"], waits["unit"]) == (360, 6, "nanoseconds")
    labels = collector.json("/v1/labels", capture="otlp")["labels"]
    assert not {"process_command_line", "process_pid", "thread_id"} & set(labels)
    # The processes with no service share a batch for each event.
    assert 'batches_total{outcome="stored"} 4' in collector.get("/metrics").text


def test_a_pprof_files_columns_count_once_and_its_levels_add_by_process(collector, codec):
    for start, sizes in [(START, [100, 50]), (START + 5, [300, 50])]:
        r = Request()
        for pid, size in enumerate(sizes, 1):
            r.add(
                {"service.name": "shop", "process.pid": pid},
                r.profile("samples/count", r.sample(["a"], [3]), period=10, start=start),
                r.profile("cpu/nanoseconds", r.sample(["a"], [30]), period=10, start=start),
                r.profile("inuse_space/bytes", r.sample(["a"], [size]), start=start),
            )
        post(collector, codec(r.message)).ok()
    assert (answer(collector)["total"], answer(collector)["samples"]) == (120, 12)
    assert answer(collector, event="inuse_space")["total"] == 250
    assert answer(collector, event="inuse_space", match="pid=1")["total"] == 200


@pytest.mark.parametrize("source", ["upload", "debuginfod"])
def test_native_frames_are_named_by_symbols_that_come_later(
    start_collector, stub_server, codec, source
):
    program = build("split.c")
    notes, symbols = (
        subprocess.run(command, check=True, capture_output=True, text=True).stdout
        for command in [["readelf", "-n", program], ["nm", program]]
    )
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    main = int(re.search(r"^(\w+) T main$", symbols, re.M)[1], 16)
    r = Request()
    # The eBPF profiler sends the file's own addresses, and others those of the process.
    loaded = 0x7F0000001000
    places = [r.native(build_id, main + 4), r.native(build_id, main + 9)]
    places.append(r.native(build_id, loaded - 0x1000 + main + 4, loaded))
    r.add({}, r.profile("cpu/nanoseconds", *[r.sample([place], [10]) for place in places]))
    collector = start_collector(*["--debuginfod", stub_server.url] * (source == "debuginfod"))
    stub_server.body = program.read_bytes()
    post(collector, codec(r.message)).ok()
    assert stacks(collector)[(f"app+{main + 9:#x}",)] == 10
    assert collector.json("/v1/symbols/missing", capture="otlp")["files"][0]["build_id"] == build_id

    stub_server.go.set()
    if source == "upload":
        collector.request("PUT", "/v1/symbols", program.read_bytes()).ok()
    wait_for(lambda: stacks(collector) == {("main",): 30}, "the names")
    assert all("split.c:" in stack[0] for stack in stacks(collector, detail="lines"))


def field(number, *parts):
    body = b"".join(parts)
    assert len(body) < 128
    return bytes([number << 3 | 2, len(body)]) + body


def test_another_version_is_refused_by_name(collector, codec):
    good = of_a_host().message
    reply = post(collector, codec(good), **{"OTLP-Profiles-Development-Version": "2"})
    assert "must be 1" in refusal(reply) and "1.10.0" in refusal(reply)

    def with_profile(*fields):
        return field(1, field(2, field(2, *fields))) + field(2, field(5), field(6), field(6))

    # In 1.8 and 1.9 a sample had its values in field 2, and its attributes in field 3.
    values, attributes, stamps = field(2, b"\x05"), field(3, b"\x01"), field(5, bytes(8))
    for sample in [values + attributes, attributes + stamps, field(2, b"\x01")]:
        assert re.search(
            "1.8 (or|and) 1.9", refusal(post(collector, with_profile(field(2, sample))))
        )
    assert "1.10.0" in refusal(post(collector, with_profile(field(2, values, stamps))))
    assert "1.7" in refusal(post(collector, with_profile(field(3, b"\x01\x02"))))
    old = json.loads(json.dumps(good).replace('"samples": [', '"sample": ['))
    assert "1.8" in refusal(post(collector, old))
    assert "gRPC" in refusal(post(collector, b"", **{"Content-Type": "application/grpc"}), 415)
    assert answer(collector)["available"] == []
    post(collector, codec(good), **{"OTLP-Profiles-Development-Version": "1"}).ok()
    post(collector, b"").ok()


def test_bad_references_and_bombs_store_nothing(collector, codec):
    def broken(change):
        message = copy.deepcopy(of_a_host().message)
        change(
            message["dictionary"], message["resourceProfiles"][2]["scopeProfiles"][0]["profiles"]
        )
        return post(collector, codec(message))

    for change, says in [
        (lambda d, _: d["stringTable"].pop(0), "first string"),
        (lambda d, _: d["stackTable"][1].update(locationIndices=[99]), "stack table"),
        (lambda d, _: d["locationTable"][1].update(mappingIndex=-1), "location table"),
        (lambda d, _: d["functionTable"][1].update(nameStrindex=999), "function table"),
        (lambda _, p: p[0]["samples"][0].update(stackIndex=99), "no stack"),
        (lambda _, p: p[0]["samples"][0].update(attributeIndices=[99]), "no attribute"),
        (lambda _, p: p[1]["samples"][0].update(values=["-1"]), "negative"),
        (lambda _, p: p[0]["samples"][0].update(values=[str(2**62)]), "64 bits"),
        (lambda _, p: p[0].update(timeUnixNano=str(2**63)), "2200"),
    ]:
        assert says in refusal(broken(change)), says

    r = Request()
    deep = r.sample([r.named(*["f" * 4000] * 1000)] * 1000, [1])
    assert "spelled out" in refusal(
        post(collector, r.add({}, r.profile("a/count", deep)).message), 413
    )
    bomb = gzip.compress(bytes(1 << 20), 1) * 65
    assert "decompressed" in refusal(post(collector, bomb, **{"Content-Encoding": "gzip"}), 413)
    assert refusal(post(collector, b"[" * 100_000, **{"Content-Type": JSON}))
    assert "16384" in refusal(post(collector, field(1) * 20_000 + field(2, field(5))), 413)
    assert answer(collector)["available"] == []


def test_one_hosts_wrong_clock_costs_only_its_own_profiles(collector, codec):
    r = Request()
    for host, start in [("right", START), ("wrong", START - 400 * 86400)]:
        r.add({"host.name": host}, r.profile("cpu/nanoseconds", r.sample(["a"], [7]), start=start))
    partial = codec(post(collector, codec(r.message)).ok().body, "Response")["partialSuccess"]
    assert partial["rejectedProfiles"] == "1" and "too old" in partial["errorMessage"]
    assert answer(collector)["total"] == 7

    token = collector.request("POST", "/v1/tokens", {"match": "host=web-1"}).ok().json()["token"]
    assert "this token is for" in refusal(post(collector, codec(r.message), token), 403)
    post(collector, codec(of_a_host().message), token).ok()


def decoded_stacks(request):
    """{(service, thread, frames): value}. Every table must start with an empty entry."""
    tables = request["dictionary"]
    assert [rows[0] for name, rows in tables.items() if name != "linkTable" and rows[0]] == []
    assert len(tables) == 7 and len(set(tables["stringTable"])) == len(tables["stringTable"])
    texts, found = tables["stringTable"], Counter()
    for resource in request["resourceProfiles"]:
        pairs = resource["resource"].get("attributes", [])
        own = {pair["key"]: pair["value"]["stringValue"] for pair in pairs}
        (profile,) = resource["scopeProfiles"][0]["profiles"]
        for sample in profile["samples"]:
            rows = [tables["attributeTable"][n] for n in sample.get("attributeIndices", [])]
            labels = {texts[row["keyStrindex"]]: row["value"]["stringValue"] for row in rows}
            frames = [
                texts[tables["functionTable"][line["functionIndex"]]["nameStrindex"]]
                for location in tables["stackTable"][sample["stackIndex"]]["locationIndices"]
                for line in tables["locationTable"][location]["lines"]
            ]
            key = own.get("service.name"), labels.get("thread"), ";".join(reversed(frames))
            found[key] += sum(map(int, sample["values"]))
    return found, [texts[n] for n in profile["sampleType"].values()]


def test_a_profile_goes_out_as_otlp_and_comes_back(start_collector, codec, tmp_path):
    collector, other = start_collector(), start_collector()
    batch = Batch("web-1", START).add("main;pay", 3, service_name="shop", thread="io")
    batch.add("main;dump", 2, service_name="db")
    store(collector, [batch])
    (tmp_path / "run.tally").write_bytes(batch.upload())
    command = [AGENT, "report", tmp_path / "run.tally", "--format", "otlp", "-o", tmp_path / "out"]
    subprocess.run(command, check=True, capture_output=True)
    reply = collector.get("/v1/profile", format="otlp").ok()
    assert reply.headers["Content-Type"] == PROTOBUF
    for body in [reply.body, (tmp_path / "out").read_bytes()]:
        found, measure = decoded_stacks(codec(body))
        assert measure == ["cpu", "nanoseconds"]
        assert found == {
            ("shop", "io", "app;main;pay"): 3 * PERIOD,
            ("db", None, "app;main;dump"): 2 * PERIOD,
        }
    post(other, reply.body).ok()
    assert stacks(other) == stacks(collector, capture="default")
    assert answer(other, match="service_name=shop,thread=io")["total"] == 3 * PERIOD
    assert "diff" in collector.get("/v1/diff", format="otlp").error(400)


def test_an_outermost_function_may_have_the_name_of_its_process(collector, codec):
    r = Request()
    main = r.index("function", {"nameStrindex": r.index("string", "main")})
    root = r.index("location", {"lines": [{"functionIndex": main}]})
    profile = r.profile("cpu/nanoseconds", r.sample([root, "work"], [7]))
    r.add({"process.executable.name": "main"}, profile)
    post(collector, codec(r.message)).ok()
    assert stacks(collector) == {("main", "main", "work"): 7}


def test_damaged_requests_of_each_protocol_never_fail_the_collector(collector, codec):
    pprof = Profile(*CPU, start=START).add(["main", "pay"], 1, 10, route="/pay")
    form, form_headers = multipart(profile=pprof, sample_type_config={"cpu": {"units": "ns"}})
    call = push_request([({"service_name": "shop"}, [pprof])]).SerializeToString()
    chance, statuses = random.Random(1), Counter()
    for path, body, headers in [
        ("/ingest?name=shop", form, form_headers),
        ("/push.v1.PusherService/Push", call, {"Content-Type": "application/proto"}),
        (ROUTE, codec(of_a_host().message), {"Content-Type": PROTOBUF}),
    ]:
        for _ in range(60):
            damaged = bytearray(body)
            damaged[chance.randrange(len(body))] = chance.choice([0, 1, 2, 0x7F, 0xFF])
            statuses[collector.request("POST", path, bytes(damaged), None, headers).status] += 1
    assert set(statuses) == {200, 400}
    ingest(collector, "shop", pprof, START).ok()
