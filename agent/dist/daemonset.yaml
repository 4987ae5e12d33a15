# An agent on every node. Set the image and the collector's address, then:
#   kubectl apply -f daemonset.yaml
#   kubectl -n tally create secret generic tally-tokens --from-file=ingest.token --from-file=agent.token
# The first token is the collector's for ingest. The second guards the agents' own routes.
apiVersion: v1
kind: Namespace
metadata:
  name: tally
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tally-agent
  namespace: tally
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tally-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tally-agent
    spec:
      # Without it, the kernel reports every other pod's tasks as pid 0.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: tally-agent:0.1.0
          args:
            - run
            - --collector=https://tally-collector.tally.svc:7470
            - --collector-token-file=/etc/tally/tokens/ingest.token
            - --token-file=/etc/tally/tokens/agent.token
            - --state=/var/lib/tally-agent
            - --host=$(NODE_NAME)
            - --listen=0.0.0.0:7471
            # For the kubelet's probe, which sends no token. Before you send agent.token over a
            # pod network that is not encrypted, replace this with --tls-cert and --tls-key, and
            # give the probe `scheme: HTTPS`.
            - --plain-http
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: 7471
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 512Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            # The runtimes' default profiles may refuse perf_event_open, and reading other
            # containers' files through /proc.
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              # IPC_LOCK is for the rings, since a pod cannot raise its limit on locked memory.
              # BPF is for the frames of interpreters such as Python.
              # Remove SYS_ADMIN if the nodes have Linux 5.9 or later, and
              # kernel.perf_event_paranoid at 2 or less. A stock Debian or Ubuntu has it higher.
              add: [PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, CHECKPOINT_RESTORE, BPF, SYS_ADMIN, IPC_LOCK]
          volumeMounts:
            - name: state
              mountPath: /var/lib/tally-agent
            - name: tokens
              mountPath: /etc/tally/tokens
              readOnly: true
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
      volumes:
        # On the node, so that the agent's identity and its spool outlive the pod.
        - name: state
          hostPath:
            path: /var/lib/tally-agent
            type: DirectoryOrCreate
        - name: tokens
          secret:
            secretName: tally-tokens
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
