{{- if .Values.collector.enabled }}
{{- $collector := list . "collector" }}
{{- $name := include "tally.name" $collector }}
{{- $values := .Values.collector }}
{{- $mebibytes := mul (regexFind "[0-9]+" $values.storage.size) (hasSuffix "Ti" $values.storage.size | ternary 1048576 1024) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  {{- include "tally.metadata" $collector | nindent 2 }}
data:
  collector.conf: {{ toJson $values.config }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  {{- include "tally.metadata" $collector | nindent 2 }}
  annotations: {{ toJson $values.service.annotations }}
spec:
  type: {{ $values.service.type }}
  ipFamilyPolicy: PreferDualStack
  selector:
    {{- include "tally.selector" $collector | nindent 4 }}
  ports:
    - {name: http, port: 7470, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  {{- include "tally.metadata" $collector | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels:
      {{- include "tally.selector" $collector | nindent 6 }}
  template:
    metadata:
      {{- include "tally.podMetadata" $collector | nindent 6 }}
    spec:
      {{- include "tally.scheduling" $collector | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7470
        runAsGroup: 7470
        fsGroup: 7470
        # Otherwise each start would open the store's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          image: {{ required "set collector.image to where you pushed the collector's image" $values.image | quote }}
          command: [tally-collector]
          args:
            - --config=/etc/tally/collector.conf
            # The top of a volume belongs to root, and may hold lost+found.
            - --data=/var/lib/tally-collector/data
            - --max-size={{ $values.maxSize | default (printf "%dM" (div (mul $mebibytes 4) 5)) }}
            - --token-file=/etc/tally/admin-token
            - --read-token-file=/etc/tally/read-token
            - --ingest-token-file=/etc/tally/ingest-token
            - --listen=[::]:7470
            {{- include "tally.tlsArguments" $collector | nindent 12 }}
          ports:
            - {name: http, containerPort: 7470}
          # An upgrade may migrate the store before it serves, so a start may take hours.
          startupProbe:
            {{- include "tally.health" $collector | nindent 12 }}
            periodSeconds: 5
            failureThreshold: 8640
          readinessProbe:
            {{- include "tally.health" $collector | nindent 12 }}
          livenessProbe:
            {{- include "tally.health" $collector | nindent 12 }}
            periodSeconds: 30
            failureThreshold: 4
          resources: {{ toJson $values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: files, mountPath: /etc/tally, readOnly: true}
            - {name: data, mountPath: /var/lib/tally-collector}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: files
          projected:
            defaultMode: 0440
            sources:
              {{- include "tally.files" $collector | nindent 14 }}
              - secret:
                  name: {{ include "tally.tokensSecret" (list . "agent") }}
                  items: [{key: ingest-token, path: ingest-token}]
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $values.storage.size }}}
{{- end }}
