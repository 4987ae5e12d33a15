"""A real control plane with no kubelet, and the Helm chart."""

import base64
import json
import socket
import subprocess
from pathlib import Path

from harness import ROOT, conda, wait_for

CHART = ROOT / "proto" / "dist" / "helm" / "tally"
PACKAGES = "etcd kubernetes-helm " + " ".join(
    f"kubernetes-{part}=1.34" for part in ["server", "client", "node"]
)
ADMIN_TOKEN = "cluster-admin-for-tests"
NODE = "node-1"


def tool(name):
    return conda.install("kubernetes", PACKAGES) / "bin" / name


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Cluster:
    """`prefix` enters a network namespace of the test's own, in which `address` may be any."""

    def __init__(self, folder, address="127.0.0.1", prefix=(), services="198.51.100.0/24"):
        self.folder, self.prefix, self.processes = Path(folder), list(prefix), {}
        self.address, self.port, self.services = address, free_port(), services
        self.etcd = f"http://127.0.0.1:{free_port()}"
        self.url = f"https://{f'[{address}]' if ':' in address else address}:{self.port}"
        self.ca, self.kubeconfig = self.folder / "apiserver.crt", self.folder / "kubeconfig"

    def __enter__(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "tokens").write_text(f"{ADMIN_TOKEN},admin,admin,system:masters\n")
        key = "openssl ecparam -name prime256v1 -genkey -noout -out accounts.key"
        subprocess.run(key.split(), cwd=self.folder, check=True)
        self.kubeconfig.write_text(self.config(self.ca))
        self.spawn(
            "etcd",
            f"--listen-client-urls={self.etcd}",
            f"--advertise-client-urls={self.etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        )
        self.start_api()
        return self

    def __exit__(self, *exception):
        for name in list(self.processes):
            self.kill(name)

    def config(self, ca):
        cluster = {"server": self.url, "certificate-authority": str(ca)}
        context = {"cluster": "test", "user": "admin"}
        config = {"apiVersion": "v1", "kind": "Config", "current-context": "test"}
        config["clusters"] = [{"name": "test", "cluster": cluster}]
        config["users"] = [{"name": "admin", "user": {"token": ADMIN_TOKEN}}]
        return json.dumps(config | {"contexts": [{"name": "test", "context": context}]})

    def spawn(self, name, *flags):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [*self.prefix, tool(name), *flags], cwd=self.folder, stdout=log, stderr=log
            )

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def start_api(self):
        self.spawn(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            f"--bind-address={self.address}",
            f"--advertise-address={self.address}",
            f"--secure-port={self.port}",
            f"--service-cluster-ip-range={self.services}",
            f"--endpoint-reconciler-type={'lease' if self.prefix else 'none'}",
            "--cert-dir=.",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=tests",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )

        def is_ready():
            log = (self.folder / "kube-apiserver.log").read_text()
            assert self.processes["kube-apiserver"].poll() is None, log[-3000:]
            return "Serving securely" in log and self.kubectl("get", "--raw=/readyz", check=False)

        wait_for(is_ready, "the API server", seconds=300, every=1)

    def start_controller(self, name, *flags):
        alone = ["--secure-port=0", "--leader-elect=false"]
        self.spawn(name, f"--kubeconfig={self.kubeconfig}", *alone, *flags)

    def run(self, name, *words, check=True, **options):
        command = [*self.prefix, tool(name), f"--kubeconfig={self.kubeconfig}", *map(str, words)]
        env = {"HOME": str(self.folder), "PATH": "/usr/bin:/bin"}
        done = subprocess.run(command, capture_output=True, text=True, env=env, **options)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def kubectl(self, *words, **options):
        return self.run("kubectl", *words, **options)

    def get(self, namespace, *words):
        return json.loads(self.kubectl("get", "-n", namespace, *words, "-o", "json"))

    def apply(self, namespace, thing):
        self.kubectl("apply", "--validate=false", "-n", namespace, "-f-", input=json.dumps(thing))

    def secret(self, namespace, name):
        data = self.get(namespace, "secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def install(self, namespace, values):
        """Installs or upgrades the chart as the release `tally`."""
        words = ["upgrade", "--install", "--create-namespace", "-n", namespace, "-f-"]
        return self.run("helm", *words, "tally", CHART, input=json.dumps(values))


def workload(kind, name, labels=None, **spec):
    """A Deployment or a Job, whose pods have that spec."""
    labels = {"app": name} | (labels or {})
    template = {"metadata": {"labels": labels}, "spec": spec}
    if kind == "Job":
        spec["restartPolicy"] = "Never"
        thing = {"apiVersion": "batch/v1", "spec": {"template": template}}
    else:
        selector = {"matchLabels": {"app": name}}
        thing = {"apiVersion": "apps/v1", "spec": {"selector": selector, "template": template}}
    return thing | {"kind": kind, "metadata": {"name": name}}
