"""Makes pprof files, and pushes them as Pyroscope's SDKs and Alloy do."""

import gzip
import json

from harness.workloads import read_folded

# isort: split
import otlp_pb2
import pprof_pb2
import push_pb2

NS = 10**9
PUSH = "/push.v1.PusherService/Push"
CPU = ("samples/count", "cpu/nanoseconds")
HEAP = ("alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes")


class Profile:
    def __init__(self, *columns, start=0, seconds=0):
        self.message = pprof_pb2.Profile(
            strings=[b""], start_unix_ns=int(start * NS), duration_ns=int(seconds * NS)
        )
        for column in columns:
            self.message.columns.append(self.column(column))

    def text(self, text):
        self.message.strings.append(text.encode())
        return len(self.message.strings) - 1

    def column(self, text):
        name, unit = text.split("/")
        return pprof_pb2.Column(name=self.text(name), unit=self.text(unit))

    def add(self, stack, *values, **labels):
        """A frame is a name, or an address in the first mapping."""
        sample = self.message.samples.add(values=values)
        for name, value in labels.items():
            sample.labels.add(name=self.text(name), text=self.text(value))
        for frame in reversed(stack):
            location = self.message.locations.add(id=len(self.message.locations) + 1)
            sample.locations.append(location.id)
            if isinstance(frame, int):
                location.mapping, location.address = 1, frame
            else:
                self.message.functions.add(id=location.id, name=self.text(frame))
                location.lines.add(function=location.id)
        return self

    def __bytes__(self):
        return self.message.SerializeToString()

    def post(self, collector, **params):
        return collector.post("/v1/import", bytes(self), capture="it", **params)


def multipart(**parts):
    """The body and its headers, as Go's mime/multipart writes them."""
    boundary, body = "0c5a7e1d9f", b""
    for name, part in parts.items():
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"; filename="x"\r\n'
        part = json.dumps(part).encode() if isinstance(part, dict) else bytes(part)
        body += f"{head}Content-Type: application/octet-stream\r\n\r\n".encode() + part + b"\r\n"
    kind = f"multipart/form-data; boundary={boundary}"
    return body + f"--{boundary}--\r\n".encode(), {"Content-Type": kind}


def ingest(collector, name, profile, start, seconds=10, config=None, token=None):
    """As the Go SDK does."""
    more = {"sample_type_config": config} if config else {}
    body, headers = multipart(profile=gzip.compress(bytes(profile)), **more)
    params = {"name": name, "from": int(start * NS), "until": int((start + seconds) * NS)}
    params |= {"spyName": "gospy", "sampleRate": 100, "units": "", "aggregationType": ""}
    return collector.request("POST", "/ingest", body, params, headers, token)


def push_request(series):
    """From pairs of labels and profiles."""
    request = push_pb2.Request()
    for labels, profiles in series:
        each = request.series.add()
        for name, value in labels.items():
            each.labels.add(name=name, value=value)
        for profile in profiles:
            each.samples.add(raw_profile=bytes(profile))
    return request


def push(collector, *series, token=None):
    body = push_request(series).SerializeToString()
    return collector.request("POST", PUSH, body, None, {"Content-Type": "application/proto"}, token)


def otlp_total(body):
    resources = otlp_pb2.Request.FromString(body).resource_profiles
    profiles = [profile for each in resources for profile in each.scope_profiles[0].profiles]
    return sum(sum(sample.values) for profile in profiles for sample in profile.samples)


def answer(collector, event, route="/v1/profile", **params):
    return collector.json(route, **{"capture": "sdk", "event": event} | params)


def stacks(collector, event, **params):
    params = {"capture": "sdk", "event": event, "format": "folded"} | params
    return read_folded(collector.get("/v1/profile", **params).ok().text)
