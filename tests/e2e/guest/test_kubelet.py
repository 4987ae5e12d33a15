"""
The chart on a real node: an emulated x86-64 Debian with systemd, containerd, a kubelet and
kube-proxy. The cluster has IPv6 alone, and lives in a network namespace of the test's own.
"""

import json
import shutil
import subprocess

import pytest
from harness import roots, wait_for, workloads
from harness.containers import Namespaces, Podman
from harness.kubernetes import NODE, Cluster, tool, workload
from harness.marks import needs_root

pytestmark = [needs_root, pytest.mark.long]

NODE_PACKAGES = "containerd containernetworking-plugins linux-image-cloud-amd64 systemd-sysv dbus"
HOST, GUEST = "2001:db8:1::1", "2001:db8:1::2"
PODS, SERVICES = "2001:db8:2::/64", "2001:db8:3::/112"
COLLECTOR = "tally-collector.tally.svc"
PATIENCE_SECONDS = 900

CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:0"
cni = {bin_dir = "/usr/lib/cni"}
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = true
"""
ADDRESSES = {"type": "host-local", "subnet": PODS, "routes": [{"dst": "::/0"}]}
NETWORK = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ADDRESSES}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "clusterDNS": [HOST],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "runtimeRequestTimeout": "10m",
}
BOOT = f"""#!/bin/sh -ex
ip link set eth0 up
ip address add {GUEST}/64 dev eth0 nodad
ip -6 route add default via {HOST}
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
modprobe nf_conntrack
node="--kubeconfig=/kubeconfig --hostname-override={NODE}"
kube-proxy $node --bind-address=:: --cluster-cidr={PODS} --conntrack-max-per-core=0 &
exec kubelet $node --config=/kubelet.json --node-ip={GUEST}
"""
# Emulation would take minutes over this, so it is done beforehand, in private namespaces.
UNPACK = """
mount -t proc proc /proc && mount -t tmpfs tmpfs /run && ip link set lo up
containerd &
ctr --connect-timeout 60s --namespace k8s.io images import /images.tar
rm /images.tar && kill $! && wait
"""
UNIT = """[Unit]
Requires=containerd.service
After=containerd.service
[Service]
ExecStart=/boot.sh
StandardOutput=tty
"""


def save_images(folder, archive):
    with Podman(folder) as podman:
        podman.make_images()
        podman.import_root(roots.busybox(folder / "pause"), "pause", "CMD sleep 1d")
        names = [f"localhost/{n}:0" for n in ["pause", "split", "tally-agent", "tally-collector"]]
        podman("save", "--multi-image-archive", "-o", archive, *names)


def make_node(folder, cluster):
    """Returns the command that boots it."""
    made = roots.debian(12, *NODE_PACKAGES.split(), "iptables", "iproute2")
    root = roots.copy(made, folder / "root")
    save_images(folder, root / "images.tar")
    private = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
    subprocess.run([*private, "chroot", root, "sh", "-ec", UNPACK], check=True)
    files = {
        "etc/containerd/config.toml": CONTAINERD,
        "etc/cni/net.d/pods.conflist": json.dumps(NETWORK),
        "etc/systemd/system/node.service": UNIT,
        "kubelet.json": json.dumps(KUBELET),
        "kubeconfig": cluster.config("/ca.crt"),
        "ca.crt": cluster.ca.read_text(),
        "boot.sh": BOOT,
        "volume/lost+found": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "boot.sh").chmod(0o755)
    for name in ["kubelet", "kube-proxy"]:
        shutil.copy(tool(name), root / "usr/bin")
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "8G"], check=True)
    shutil.rmtree(root)
    words = "qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 2 -m 3G -nographic -no-reboot".split()
    words += ["-drive", f"file={folder / 'disk'},format=raw,if=virtio,cache=unsafe"]
    words += ["-nic", "tap,ifname=tap0,script=no,downscript=no,model=virtio-net-pci"]
    words += ["-kernel", made / "vmlinuz", "-initrd", made / "initrd.img", "-append"]
    kernel = "root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off"
    return [*words, f"{kernel} systemd.wants=node.service systemd.mask=serial-getty@ttyS0.service"]


def add_volume(cluster):
    node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    spec = {"capacity": {"storage": "25Gi"}, "accessModes": ["ReadWriteOnce"]}
    spec |= {
        "local": {"path": "/volume"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [node]}},
    }
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "volume"}}
    cluster.apply("default", volume | {"spec": spec})


@pytest.fixture
def network():
    with Namespaces("--net") as made:
        steps = ["link set lo up", "tuntap add tap0 mode tap", "link set tap0 up"]
        steps += [f"address add {HOST}/64 dev tap0 nodad"]
        steps += [f"route add {addresses} via {GUEST}" for addresses in [PODS, SERVICES]]
        made.run("ip", "-batch", "-", input="\n".join(steps))
        yield made


def test_a_pod_is_drawn_under_its_workloads_name(network, spawn, tmp_path):
    with Cluster(tmp_path / "cluster", HOST, network.prefix, SERVICES) as cluster:
        boot = make_node(tmp_path, cluster)
        with (tmp_path / "console").open("wb") as console:
            spawn(*network.prefix, *boot, stdin=subprocess.DEVNULL, stdout=console)
        patient = "--node-monitor-grace-period=30m"
        cluster.start_controller("kube-controller-manager", f"--root-ca-file={cluster.ca}", patient)
        cluster.start_controller("kube-scheduler")
        add_volume(cluster)
        agent = {"image": "localhost/tally-agent:0", "podLabels": ["team"]}
        agent["config"] = "cpu-budget = 100%"
        cluster.install(
            "tally", {"agent": agent, "collector": {"image": "localhost/tally-collector:0"}}
        )
        address = cluster.get("tally", "service", "tally-collector")["spec"]["clusterIP"]
        names = ["--no-resolv", "--no-hosts", "--local=/#/", "--pid-file=", "--conf-file="]
        names += [f"--host-record={COLLECTOR}.cluster.local,{address}"]
        spawn(*network.prefix, "dnsmasq", "--no-daemon", *names)

        def start(kind, name, seconds):
            container = {
                "name": "app",
                "image": "localhost/split:0",
                "command": ["/split", seconds],
            }
            container["securityContext"] = {"runAsUser": 1234, "readOnlyRootFilesystem": True}
            cluster.apply("default", workload(kind, name, {"team": "shop"}, containers=[container]))

        (tmp_path / "ca").write_text(cluster.secret("tally", "tally-collector-tls")["ca.crt"])
        token = cluster.secret("tally", "tally-collector-tokens")["read-token"]
        curl = ["curl", "-sfG", "--noproxy", "*", "-m", "20", "--cacert", tmp_path / "ca"]
        curl += [
            "--resolve",
            f"{COLLECTOR}:7470:[{address}]",
            "-H",
            f"Authorization: Bearer {token}",
        ]

        def profile(match, form):
            words = [f"https://{COLLECTOR}:7470/v1/profile?format={form}", "--data-urlencode"]
            command = [*network.prefix, *curl, *words, f"match={match}"]
            return subprocess.run(command, capture_output=True, text=True).stdout

        def wait_for_cpu(match, least_ns):
            def has_enough():
                return sum(workloads.read_folded(profile(match, "folded")).values()) >= least_ns

            wait_for(has_enough, match, PATIENCE_SECONDS, every=5)

        wait_for_cpu(f"host={NODE},unit=containerd.service", 1)
        start("Job", "brief", "2")
        # Under emulation runc takes a part of those seconds, and the kubelet links the log late.
        wait_for_cpu("workload=brief,namespace=default,comm=split", 1e9)
        wait_for_cpu("workload=brief,container_name=app", 1)
        start("Deployment", "checkout", "3600")
        match = "workload=checkout,service_name=checkout,team=shop,container_name=app"
        wait_for_cpu(f"{match},pod_name=~checkout-.*,cgroup=~/kubepods.slice/.*", 10e9)
        assert "three_quarters" in profile(match, "svg")
        assert any(
            "_start" in s and "three_quarters" in s
            for s in workloads.read_folded(profile(match, "folded"))
        )
