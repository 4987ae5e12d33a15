"""Each field of a pprof file that changes an answer, as other profilers write them."""

import re
import subprocess

import pytest
from harness.marks import needs_command
from harness.pushes import Profile
from harness.workloads import build, read_folded


def folded(collector, **params):
    reply = collector.get("/v1/profile", capture="it", format="folded", **params)
    return read_folded(reply.ok().text)


def test_counts_of_samples_are_weighed_by_the_period(collector):
    for name, period in [("fast", 1), ("slow", 10)]:
        profile = Profile("samples/count").add([name], 30)
        profile.message.period = period
        profile.message.period_type.CopyFrom(profile.column("cpu/milliseconds"))
        profile.post(collector).ok()
    assert folded(collector) == {("fast",): 30 * 10**6, ("slow",): 300 * 10**6}


def test_a_named_frame_keeps_the_file_of_its_mapping(collector):
    profile = Profile("cpu/nanoseconds").add(["main", "deflate", "fill"], 3).add(["lone"], 2)
    for id, path in enumerate(["/srv/app", "/lib/libz.so.1"], 1):
        profile.message.mappings.add(id=id, file=profile.text(path))
    for location, mapping in zip(profile.message.locations, [2, 2, 1, 0], strict=True):
        location.mapping = mapping
    profile.post(collector).ok()
    assert folded(collector, group="file") == {("app", "libz.so.1"): 3, ("[no file]",): 2}


def test_cpu_time_is_taken_from_its_own_column(collector):
    columns = ["cpu-time/nanoseconds", "cpu-samples/count", "alloc-space/bytes"]
    Profile(*columns).add(["main"], 5000, 5, 999).post(collector, event="cpu-clock").ok()
    assert folded(collector) == {("main",): 5000}
    assert folded(collector, value="samples") == {("main",): 5}
    heap = Profile("alloc_space/bytes").add(["main"], 999)
    assert "no column of CPU time" in heap.post(collector, event="cpu-clock").error(400)


@needs_command("go")
def test_frames_are_dropped_as_go_tool_pprof_drops_them(collector, tmp_path):
    profile = Profile("cpu/nanoseconds")
    for value, stack in enumerate(
        ["main;f;malloc;brk", "main;malloc_kept;g", "malloc;h", "main;tc_new;i;malloc;j"], 1
    ):
        profile.add(stack.split(";"), value)
    profile.message.drop_frames = profile.text("malloc.*|tc_new")
    profile.message.keep_frames = profile.text("malloc_kept")
    profile.post(collector).ok()
    (tmp_path / "profile").write_bytes(profile.message.SerializeToString())
    command = ["go", "tool", "pprof", "-traces", "-symbolize=none", tmp_path / "profile"]
    traces = subprocess.check_output(command, text=True).split("-----------+")[1:-1]
    words = [trace.split()[1:] for trace in traces]
    expected = {tuple(reversed(frames)): int(value.rstrip("ns")) for value, *frames in words}
    assert folded(collector) == expected and ("main", "f") in expected


@pytest.mark.parametrize("linking", ["-fuse-ld=bfd", "-fuse-ld=lld", "-no-pie"])
@pytest.mark.parametrize("upload", ["program", "debug file"])
def test_bare_addresses_get_uploaded_names(collector, tmp_path, linking, upload):
    program = build("inlined.c", linking, "-Wl,--build-id")
    headers = subprocess.check_output(["readelf", "-lnsW", program], text=True)
    offset, start = (int(n, 16) for n in re.search(r"LOAD +(\w+) (\w+) .* E ", headers).groups())
    main = int(re.search(r": (\w+) .* FUNC .* main$", headers, re.M)[1], 16)
    base = 0 if linking == "-no-pie" else 0x7F00_0000_0000
    profile = Profile("cpu/nanoseconds").add([base + main], 3).add([base + main + 1], 4)
    profile.message.mappings.add(
        id=1,
        start=base + start & ~0xFFF,
        offset=offset & ~0xFFF,
        file=profile.text("/srv/app"),
        build_id=profile.text(re.search(r"Build ID: (\w+)", headers)[1]),
    )
    profile.post(collector).ok()
    assert len(folded(collector)) == 2
    if upload == "debug file":
        subprocess.run(["objcopy", "--only-keep-debug", program, tmp_path / "debug"], check=True)
        program = tmp_path / "debug"
    collector.request("PUT", "/v1/symbols", program.read_bytes()).ok()
    assert folded(collector) == {("main",): 7}
