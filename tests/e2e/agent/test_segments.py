"""Each ELF file in a batch says where its code lies, as a pprof mapping needs."""

import re
import subprocess

import pytest
from harness import batches, chains, stacks, workloads


@pytest.mark.parametrize("flags", ["-pie", "-fuse-ld=lld -no-pie"])
def test_a_file_carries_its_executable_segment(tmp_path, flags):
    program = workloads.build("stacks/steps.c", *chains.FLAGS, *flags.split())
    stacks.record(tmp_path, program, "work", "-")
    headers = subprocess.run(["readelf", "-lW", program], capture_output=True, text=True).stdout
    (segment,) = re.findall(r"LOAD +(\w+) (\w+) \w+ \w+ (\w+) R E", headers)
    found = {
        file.name: (file.mapping_offset, file.mapping_start, file.mapping_size)
        for batch in batches.decode((tmp_path / "stacks.tally").read_bytes())
        for file in batch.files
        if file.kind == stacks.USER and file.build_id
    }
    assert found[b"steps"] == tuple(int(number, 16) for number in segment)
    assert len(found) > 1 and all(size for _, _, size in found.values())
