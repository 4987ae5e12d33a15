{{- /* The collector's are apart from the agents', so that a node that runs only an agent cannot read them. */}}
{{- $wanted := dict "agent" (list "ingest-token" "admin-token" "read-token") }}
{{- if .Values.collector.enabled }}
{{- $_ := set $wanted "collector" (list "admin-token" "read-token") }}
{{- else if not (and .Values.agent.collectorUrl .Values.agent.tokensSecret) }}
{{- fail "with no collector in this release, set agent.collectorUrl, and name a Secret with its ingest token in agent.tokensSecret" }}
{{- end }}
{{- range $part, $keys := $wanted }}
{{- if not (get $.Values $part).tokensSecret }}
{{- $name := include "tally.tokensSecret" (list $ $part) }}
{{- $kept := dig "data" dict (lookup "v1" "Secret" $.Release.Namespace $name) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  {{- include "tally.metadata" (list $ $part) | nindent 2 }}
data:
  {{- range $keys }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
{{- end }}
{{- end }}
