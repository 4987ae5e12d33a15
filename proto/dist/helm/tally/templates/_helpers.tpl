{{/* These take a list of the chart's context and "agent" or "collector". */}}

{{- define "tally.name" -}}
{{ (first .).Release.Name | trunc 40 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "tally.selector" -}}
app.kubernetes.io/name: tally-{{ last . }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- end }}

{{- define "tally.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "tally.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "tally.tokensSecret" -}}
{{ (get (first .).Values (last .)).tokensSecret | default (printf "%s-tokens" (include "tally.name" .)) }}
{{- end }}

{{- define "tally.tlsSecret" -}}
{{ (get (first .).Values (last .)).tlsSecret | default (printf "%s-tls" (include "tally.name" .)) }}
{{- end }}

{{- define "tally.podMetadata" -}}
{{- $values := get (first .).Values (last .) -}}
labels:
  {{- include "tally.selector" . | nindent 2 }}
annotations:
  {{- /* A changed config replaces the pods. The last two decide whether agent.conf names an authority. */}}
  {{- $config := list $values.config $values.collectorCa (first .).Values.collector.tlsSecret | toJson }}
  {{- merge (dict "checksum/config" (sha256sum $config)) $values.podAnnotations | toYaml | nindent 2 }}
{{- end }}

{{- define "tally.scheduling" -}}
{{- $values := get (first .).Values (last .) -}}
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
priorityClassName: {{ quote $values.priorityClassName }}
{{- end }}

{{- define "tally.tlsArguments" -}}
{{- if (first .).Values.tls -}}
- --tls-cert=/etc/tally/tls.crt
- --tls-key=/etc/tally/tls.key
{{- else -}}
- --plain-http
{{- end }}
{{- end }}

{{- define "tally.health" -}}
httpGet: {path: /healthz, port: http, scheme: {{ (first .).Values.tls | ternary "HTTPS" "HTTP" }}}
timeoutSeconds: 10
{{- end }}

{{/* The files of /etc/tally that both programs have. */}}
{{- define "tally.files" -}}
- configMap:
    name: {{ include "tally.name" . }}
- secret:
    name: {{ include "tally.tokensSecret" . }}
{{- if (first .).Values.tls }}
- secret:
    name: {{ include "tally.tlsSecret" . }}
    items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
{{- end }}
{{- end }}
