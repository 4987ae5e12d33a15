# docs/kubernetes.md explains how to install this chart. A Secret that is not named here is made at
# the first install, and kept by upgrades.

# Turn this off only if a mesh encrypts the pods' traffic. Tokens then travel over plain HTTP.
tls: true
imagePullSecrets: []

agent:
  enabled: true
  # Required: where you pushed the image, such as registry.example.org/tally-agent:0.2.0.
  image: ""
  # Watch each node's pods, for the labels `workload` and `podLabels`. It needs a ClusterRole.
  kubernetes: true
  # Labels of pods that samples should have too, each as KEY or NAME=KEY.
  podLabels: []
  # Labels on all that these agents send, such as `cluster: eu-1`. Put a number in quotes.
  labels: {}
  # More lines of agent.conf, such as "frequency = 49".
  config: ""

  # For a collector outside this release. It also needs `tokensSecret`.
  collectorUrl: ""
  # The authority of the collector's certificate, as PEM. It is not needed for a public one, or for
  # the certificate that this chart makes.
  collectorCa: ""
  # A Secret with ingest-token for the collector, and admin-token and read-token for the agents.
  tokensSecret: ""
  # A Secret of type kubernetes.io/tls for the agents' own routes.
  tlsSecret: ""

  # On the node, so that the agent's identity and its spool outlive the pod.
  statePath: /var/lib/tally-agent
  # IPC_LOCK is for the rings, since a pod cannot raise its limit on locked memory. SYS_ADMIN can go
  # if the nodes have Linux 5.9 or later and kernel.perf_event_paranoid at 2 or less. A stock Debian
  # or Ubuntu has it higher.
  capabilities: [PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, CHECKPOINT_RESTORE, BPF, SYS_ADMIN, IPC_LOCK]
  # A limit on CPU would stall the agent and lose samples. Its own cpu-budget thins them instead.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  priorityClassName: ""
  podAnnotations: {}

collector:
  enabled: true
  # Required, as for the agent.
  image: ""
  # More lines of collector.conf, such as "retention = 14d".
  config: ""
  # A Secret with admin-token and read-token.
  tokensSecret: ""
  # A Secret of type kubernetes.io/tls. Its certificate must have the name RELEASE-collector.NAMESPACE.svc.
  tlsSecret: ""

  storage:
    size: 25Gi
    # The cluster's default class, if this is empty.
    className: ""
  # The store's limit, such as 20G. If this is empty it is four fifths of the volume.
  maxSize: ""
  service:
    type: ClusterIP
    annotations: {}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}
