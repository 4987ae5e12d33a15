"""Both images, built and run by Podman, and other containers profiled from inside the agent's."""

import pytest
import yaml
from harness import wait_for, workloads
from harness.cgroups import MOUNTS, Slice, mount_of
from harness.containers import Podman
from harness.kubernetes import CHART
from harness.marks import needs_root
from harness.servers import ADMIN_TOKEN, Server

pytestmark = [needs_root, pytest.mark.long]

SPIN = "def spin():\n    while True: sum(range(999))\nspin()"


@pytest.fixture
def podman(tmp_path):
    """`start` has the words that run a container below a cgroup of the test's own."""
    cgroups = Slice(*(mount_of(m[2], m[3].split(",")[-1]) for m in MOUNTS if "cgroup" in m[2]))
    with Podman(tmp_path) as made:
        made.parent = f"{cgroups.path}/engine"
        made.start = ["run", f"--cgroup-parent={made.parent}", "--read-only", "--cap-drop=all"]
        made.start += ["--cgroupns=private", "--ulimit=nofile=4096,nproc=4096", "--pull=never"]
        try:
            yield made
        finally:
            made("rm", "--all", "--force", "--time=0")
            cgroups.remove()


def test_containers_are_profiled_from_inside_one(podman, start_server, public_path):
    podman.make_images()
    (public_path / "token").write_text(ADMIN_TOKEN)
    serve = [*podman.prefix, *podman.words, *podman.start, "--network=host"]
    serve += [f"--volume={public_path}:/secrets:ro"]
    collector = start_server(Server, [*serve, "tally-collector:0", "--token-file=/secrets/token"])

    def run(user, *command):
        flags = ["--detach", "--network=none", f"--user={user}"]
        return podman(*podman.start, *flags, *command).strip()

    older = run(1234, "split:0", "/split", "600")
    granted = yaml.safe_load((CHART / "values.yaml").read_text())["agent"]["capabilities"]
    rights = ["--pid=host", f"--cap-add={','.join(granted)}", "--security-opt=seccomp=unconfined"]
    mounts = ["--volume=/sys/fs/cgroup:/sys/fs/cgroup:ro", "--tmpfs=/var/lib/tally-agent"]
    flags = ["--collector", collector.url, "--collector-token-file=/secrets/token", "--flush=1s"]
    flags += [f"--include=cgroup=~{podman.parent}/.*", "-F99", "--cpu-budget=100%"]
    start_server(Server, [*serve, *rights, *mounts, "tally-agent:0", "run", *flags])
    newer = run(2345, "debian:0", "python3", "-c", SPIN)

    def stacks_of(container):
        match = (
            f"container={container},cgroup={podman.parent}/libpod-{container},comm=~split|python3"
        )
        reply = collector.get("/v1/profile", match=match, format="folded", value="samples")
        found = workloads.read_folded(reply.text) if reply.status == 200 else {}
        return found if sum(found.values()) >= 400 else None

    def share(container, *names):
        found = wait_for(lambda: stacks_of(container), "its samples", seconds=180, every=1)
        whole = [n for stack, n in found.items() if all(name in ";".join(stack) for name in names)]
        return sum(whole) / sum(found.values())

    assert share(older, "_start;", "main;three_quarters") == pytest.approx(0.75, abs=0.1)
    assert share(newer, "_start;", "__main__.spin") > 0.9
