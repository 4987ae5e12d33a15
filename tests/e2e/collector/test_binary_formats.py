"""Strict decoders of pprof and OTLP refuse a whole file for one bad string."""

from harness.answers import read_pprof, store
from harness.batches import Batch
from harness.pushes import Profile

# isort: split
import otlp_pb2


def test_an_event_and_a_unit_that_are_not_utf8_are_escaped(collector):
    event = b"caf\xe9"
    store(collector, [Batch().add("main", event=event).reading(event, weight_unit=b"\xb5J")])
    pprof, otlp = (
        collector.get("/v1/profile", event=event, format=format).ok().body
        for format in ["pprof", "otlp"]
    )
    escaped = {r"caf\xe9", r"\xb5J"}
    assert escaped <= {text.decode() for text in read_pprof(pprof).strings}
    assert escaped <= set(otlp_pb2.Request.FromString(otlp).dictionary.string_table)


def test_only_a_build_id_in_hex_goes_out_as_gnus(collector):
    profile = Profile("cpu/nanoseconds").add(["main", "deflate"], 3)
    for id, build_id in enumerate(["ab12cd34", "bV7x/Go-own-id"], 1):
        profile.message.mappings.add(
            id=id, file=profile.text(f"/lib{id}"), build_id=profile.text(build_id)
        )
        profile.message.locations[id - 1].mapping = id
    profile.post(collector).ok()
    body = collector.get("/v1/profile", capture="it", format="otlp").ok().body
    tables = otlp_pb2.Request.FromString(body).dictionary
    assert [
        row.value.string_value
        for row in tables.attribute_table
        if tables.string_table[row.key_strindex] == "process.executable.build_id.gnu"
    ] == ["ab12cd34"]
