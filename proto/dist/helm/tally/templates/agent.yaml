{{- if .Values.agent.enabled }}
{{- $agent := list . "agent" }}
{{- $values := .Values.agent }}
{{- $collector := printf "%s://%s.%s.svc:7470" (ternary "https" "http" .Values.tls) (include "tally.name" (list . "collector")) .Release.Namespace }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "tally.name" $agent }}
  {{- include "tally.metadata" $agent | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tally.selector" $agent | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      {{- include "tally.podMetadata" $agent | nindent 6 }}
    spec:
      {{- include "tally.scheduling" $agent | nindent 6 }}
      # Without it, the kernel reports every other pod's tasks as pid 0.
      hostPID: true
      automountServiceAccountToken: {{ $values.kubernetes }}
      {{- if $values.kubernetes }}
      serviceAccountName: {{ include "tally.name" $agent }}
      {{- end }}
      containers:
        - name: agent
          image: {{ required "set agent.image to where you pushed the agent's image" $values.image | quote }}
          args:
            - run
            - --config=/etc/tally/agent.conf
            - {{ print "--collector=" ($values.collectorUrl | default $collector) | quote }}
            - --collector-token-file=/etc/tally/ingest-token
            - --token-file=/etc/tally/admin-token
            - --read-token-file=/etc/tally/read-token
            - --state=/var/lib/tally-agent
            - --host=$(NODE_NAME)
            - --listen=[::]:7471
            {{- include "tally.tlsArguments" $agent | nindent 12 }}
            {{- if $values.kubernetes }}
            - --kubernetes
            {{- end }}
            {{- range $values.podLabels }}
            - {{ print "--pod-label=" . | quote }}
            {{- end }}
            {{- range $name, $value := $values.labels }}
            - {{ printf "--label=%s=%s" $name $value | replace "$" "$$" | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: http, containerPort: 7471}
          startupProbe:
            {{- include "tally.health" $agent | nindent 12 }}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            {{- include "tally.health" $agent | nindent 12 }}
            periodSeconds: 60
          resources: {{ toJson $values.resources }}
          securityContext:
            # A runtime gives capabilities only to uid 0.
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: {{ toJson $values.capabilities }}
            # The runtimes' default profiles may refuse perf_event_open, and reading other
            # containers' files through /proc.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: files, mountPath: /etc/tally, readOnly: true}
            - {name: state, mountPath: /var/lib/tally-agent}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: tracefs, mountPath: /sys/kernel/tracing, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: files
          projected:
            defaultMode: 0400
            sources:
              {{- include "tally.files" $agent | nindent 14 }}
        - name: state
          hostPath: {path: {{ quote $values.statePath }}, type: DirectoryOrCreate}
        # For the host's own cgroup paths, and each cgroup's accounts.
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup}
        # For tracepoints.
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing}
        # The agent reads the names in these two, and no log.
        - name: pod-logs
          hostPath: {path: /var/log/pods}
        - name: container-logs
          hostPath: {path: /var/log/containers}
{{- end }}
