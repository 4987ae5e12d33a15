"""
The chart in a real API server, and an agent that runs as the chart says and under its RBAC. There
is no kubelet, so the tests make each pod's cgroup and log folders. test_kubelet.py has a real one.
"""

import base64
import os
import re
import secrets
import ssl
import subprocess
import uuid

import pytest
import yaml
from harness import AGENT, COLLECTOR, ROOT, stacks, wait_for, workloads
from harness.cgroups import Slice, mount_of
from harness.commands import tally
from harness.kubernetes import CHART, NODE, Cluster, tool, workload
from harness.marks import needs_root
from harness.servers import Server

pytestmark = needs_root

VALUES = {
    "agent": {"image": "agent", "podLabels": ["team", "app.kubernetes.io/version"]},
    "collector": {"image": "collector"},
}


class Node:
    """What a kubelet would make. Its /var/log and /run are seen only by what `prefix` starts."""

    def __init__(self, folder):
        self.cgroups, self.folder = Slice(mount_of("cgroup2")), folder
        for name in ["log/pods", "log/containers", "run"]:
            (folder / name).mkdir(parents=True)
        mounts = 'mount --bind "$0/log" /var/log && mount --bind "$0/run" /run && exec "$@"'
        self.prefix = ["unshare", "--mount", "sh", "-c", mounts, folder]

    def container(self, metadata, name, ms):
        """The command that uses so much CPU time in a new container of that pod."""
        namespace, pod, uid = (metadata[key] for key in ["namespace", "name", "uid"])
        container_id = secrets.token_hex(32)
        unit = f"kubepods-pod{uid.replace('-', '_')}.slice/cri-containerd-{container_id}.scope"
        self.cgroups.make(unit)
        logs = self.folder / "log"
        (logs / f"pods/{namespace}_{pod}_{uid}/{name}").mkdir(parents=True)
        (logs / f"containers/{pod}_{namespace}_{name}-{container_id}.log").symlink_to("absent")
        return [str(workloads.build("jobs.c")), str(ms), self.cgroups.joined(unit)]


@pytest.fixture
def node(tmp_path):
    yield (made := Node(tmp_path / "node"))
    made.cgroups.remove()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    tool("helm")
    with Cluster(tmp_path_factory.mktemp("cluster")) as made:
        controllers = "--controllers=deployment,replicaset,job,serviceaccount"
        made.start_controller("kube-controller-manager", controllers)
        made.install("tally", VALUES)
        made.kubectl("create", "namespace", "shop")
        yield made


def start_as_pod(cluster, start_server, folder, program, kind, *flags, prefix=(), env=None):
    """Runs a program with the arguments, files and capabilities that the API server has for it."""
    spec = cluster.get("tally", kind, program.name)["spec"]["template"]["spec"]
    (container,) = spec["containers"]

    def localized(text):
        text = text.replace("/etc/tally", str(folder)).replace("/var/lib", str(folder))
        return text.replace("$(NODE_NAME)", NODE)

    folder.mkdir()
    for source in spec["volumes"][0]["projected"]["sources"]:
        ((its_kind, thing),) = source.items()
        data = cluster.get("tally", its_kind, thing["name"])["data"]
        for key in [item["key"] for item in thing.get("items", [])] or data:
            text = base64.b64decode(data[key]).decode() if its_kind == "secret" else data[key]
            (folder / key).write_text(localized(text))
    granted = container["securityContext"]["capabilities"].get("add", [])
    bound = ",".join(["--bounding-set=-all", *(f"+{name.lower()}" for name in granted)])
    tls = ssl.create_default_context(
        cadata=cluster.secret("tally", f"{program.name}-tls")["ca.crt"]
    )
    command = [program, *map(localized, container["args"]), *flags]
    server = start_server(Server, command, prefix=[*prefix, "setpriv", bound], env=env, tls=tls)
    server.token = (folder / "read-token").read_text()
    assert server.request("GET", container["livenessProbe"]["httpGet"]["path"], token="").ok()
    return server


@pytest.fixture
def release(cluster, node, start_server, tmp_path):
    """The chart's collector and agent."""
    account = node.folder / "run/secrets/kubernetes.io/serviceaccount"
    account.mkdir(parents=True)
    (account / "token").write_text(cluster.kubectl("create", "token", "-n", "tally", "tally-agent"))
    (account / "ca.crt").write_text(cluster.ca.read_text())
    env = {"KUBERNETES_SERVICE_HOST": cluster.address, "KUBERNETES_SERVICE_PORT": str(cluster.port)}
    collector = start_as_pod(cluster, start_server, tmp_path / "c", COLLECTOR, "statefulset")
    flags = [f"--collector={collector.url}", "--flush=1s", "-F99", "-G", node.cgroups.path]
    node.cgroups.make("made-first")
    options = {"prefix": node.prefix, "env": os.environ | env | {"NODE_NAME": NODE}}
    agent = start_as_pod(
        cluster, start_server, tmp_path / "a", AGENT, "daemonset", *flags, **options
    )
    wait_for(lambda: watch_of(agent)["connected"], "the watch")
    return collector, agent


def watch_of(agent):
    return agent.json("/v1/status")["kubernetes"]


def make_pod(cluster, kind, name, labels=None, node=NODE):
    """The metadata of the pod that Kubernetes's own controllers make."""
    containers = [{"name": "app", "image": "none"}]
    cluster.apply("shop", workload(kind, name, labels, nodeName=node, containers=containers))
    found = wait_for(
        lambda: cluster.get("shop", "pods", f"-lapp={name}")["items"], "a pod", every=1
    )
    return found[0]["metadata"]


def samples(collector, match):
    reply = collector.get("/v1/profile", match=match, event="cpu-clock")
    return reply.json()["samples"] if reply.status == 200 else 0


@pytest.mark.slow
def test_pods_are_labelled_and_an_absent_api_server_costs_no_sample(cluster, node, release):
    collector, agent = release
    make_pod(cluster, "Deployment", "elsewhere", node="node-2")
    labels = {"team": "payments", "app.kubernetes.io/version": "1.5"}
    web, job = make_pod(cluster, "Deployment", "web", labels), make_pod(cluster, "Job", "brief")
    wait_for(lambda: watch_of(agent)["pods"] == 2, "this node's two pods alone")
    subprocess.run(node.container(web, "server", 500), check=True)
    subprocess.run(node.container(job, "once", 500), check=True)
    cluster.kubectl("delete", "-n", "shop", "pod", job["name"], "--force")

    def expect(pod, match, least=35):
        wait_for(lambda: samples(collector, f"pod={pod['uid']},{match}") >= least, match, every=0.3)

    names = f"namespace=shop,pod_name={web['name']},container_name=server"
    expect(web, f"{names},workload=web,service_name=web")
    expect(web, "team=payments,app_kubernetes_io_version=1.5")
    expect(job, "workload=brief,container_name=once,team=")
    memory = collector.json("/v1/counters", event="cgroup-cpu", by="workload")
    assert {"web", "brief"} <= {series["labels"]["workload"] for series in memory["series"]}

    cluster.kill("kube-apiserver")
    wait_for(lambda: watch_of(agent)["problem"], "the agent to notice")
    unseen = {"namespace": "shop", "name": "late", "uid": str(uuid.uuid4())}
    subprocess.run(node.container(unseen, "app", 500), check=True)
    subprocess.run(node.container(web, "restarted", 500), check=True)
    expect(unseen, "namespace=shop,pod_name=late,container_name=app,workload=,service_name=")
    expect(web, "container_name=restarted,workload=web")
    findings = collector.json("/v1/audit", match="workload=web")["findings"]
    assert ("labels_missing", "warning") in [(f["code"], f["severity"]) for f in findings]
    assert "tally_agent_kubernetes_connected 0" in agent.get("/metrics").ok().text

    cluster.start_api()
    wait_for(lambda: watch_of(agent)["connected"] and watch_of(agent)["pods"], "the watch", 120)
    assert agent.stop() == 0


@pytest.mark.slow
def test_the_agents_account_may_only_watch_pods(cluster):
    def rights(account):
        user = f"--as=system:serviceaccount:tally:{account}"
        return {
            " ".join(line.split())
            for line in cluster.kubectl("auth", "can-i", "--list", user).splitlines()
        }

    assert rights("tally-agent") - rights("default") == {"pods [] [] [watch]"}


@pytest.mark.slow
def test_a_token_without_that_right_is_explained(cluster, start_server, tmp_path):
    token = tmp_path / "token"
    token.write_text(cluster.kubectl("create", "token", "-n", "shop", "default"))
    flags = ["--kubernetes", "--kubernetes-url", cluster.url, "--kubernetes-token-file", token]
    flags += ["--kubernetes-ca-file", cluster.ca, "--default-capture=off", "--host", NODE]
    agent = start_server(Server, [AGENT, "run", "--state", tmp_path / "state", *flags])
    wait_for(lambda: "let the agent's service account watch pods" in agent.log, "the remedy")
    assert "answered 403" in agent.log and token.read_text() not in agent.log


@pytest.mark.slow
def test_an_upgrade_keeps_the_tokens_and_certificates(cluster):
    def state():
        kinds = cluster.get("tally", "secrets,configmaps", "-lapp.kubernetes.io/instance=tally")
        return {thing["metadata"]["name"]: thing["data"] for thing in kinds["items"]}

    before = state()
    cluster.install("tally", VALUES)
    assert len(before) == 6 and state() == before


def test_the_chart_grants_the_units_capabilities_and_has_the_programs_version():
    unit = (ROOT / "agent/dist/tally-agent.service").read_text()
    ambient = " ".join(re.findall("AmbientCapabilities=(.*)", unit)).split()
    granted = yaml.safe_load((CHART / "values.yaml").read_text())["agent"]["capabilities"]
    assert [f"CAP_{name}" for name in granted] == [*ambient, "CAP_IPC_LOCK"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["appVersion"] == tally("--version").stdout.split()[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "said"),
    [
        ("tls=false,agent.tokensSecret=mine,collector.storage.size=1Ti", "--max-size=838860M"),
        ("agent.kubernetes=false,agent.labels.cluster=eu", "--label=cluster=eu"),
        ("collector.enabled=false,agent.collectorUrl=https://c,agent.tokensSecret=s", "=https://c"),
        ("collector.enabled=false", "set agent.collectorUrl"),
        ("agent.podLabel=team", "podLabel"),
        ("agent.labels.account=123456789012", "string"),
    ],
)
def test_other_values_are_accepted_or_explained(cluster, values, said):
    words = ["template", "other", CHART, "--set", f"agent.image=a,collector.image=c,{values}"]
    done = subprocess.run([tool("helm"), *words], capture_output=True, text=True)
    assert said in done.stdout + done.stderr
    if not done.returncode:
        cluster.kubectl("create", "--dry-run=server", "-f-", input=done.stdout)


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ("tls=true", "collector.tlsSecret=public"),
        ("collector.tlsSecret=own", "agent.collectorCa=pem"),
    ],
)
def test_agents_are_replaced_when_their_authority_comes_or_goes(before, change):
    def pod(more):
        values = f"agent.image=a,collector.image=c,agent.tlsSecret=a,{more}"
        words = ["template", "tally", CHART, "-s", "templates/agent.yaml", "--set", values]
        return yaml.safe_load(subprocess.check_output([tool("helm"), *words]))["spec"]["template"]

    assert pod(before) != pod(f"{before},{change}")


def test_a_recording_names_pods_with_no_credentials(node, tmp_path):
    pod = {"namespace": "shop", "name": "web-0", "uid": str(uuid.uuid4())}
    command = node.container(pod, "side-car", 200)
    recorded = stacks.record(tmp_path, *command, flags=["--call-graph", "none"], prefix=node.prefix)
    keys = ["namespace", "pod_name", "container_name", "workload"]
    found = {tuple(s.labels.get(key) for key in keys) for s in recorded if s.labels.get("pod")}
    assert found == {("shop", "web-0", "side-car", None)}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--kubernetes", "the agent is not in a pod"),
        ("--pod-label team", "add --kubernetes"),
        ("--kubernetes --pod-label host", "my_label=host"),
        ("--kubernetes --pod-label workload", "my_label=workload"),
        ("--kubernetes --pod-label a,b", "one key each time"),
        ("--kubernetes --pod-label team --include taem=a", "the nearest is team"),
        ("--kubernetes --kubernetes-url https://u:p@127.0.0.1", "kubectl cluster-info"),
    ],
)
def test_a_mistake_is_named(tmp_path, flags, said):
    env = {key: value for key, value in os.environ.items() if not key.startswith("KUBERNETES")}
    words = ["run", "--state", tmp_path, "--listen", "127.0.0.1:0", *flags.split()]
    assert said in tally(*words, status=2, env=env).stderr
