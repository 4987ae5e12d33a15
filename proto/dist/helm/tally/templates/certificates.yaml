{{- /* The agents' ConfigMap is here too, because it holds the authority that this file makes. */}}
{{- $collectorCa := .Values.agent.collectorCa }}
{{- range $part := list "agent" "collector" }}
{{- $values := get $.Values $part }}
{{- if and $.Values.tls $values.enabled (not $values.tlsSecret) }}
{{- $name := include "tally.tlsSecret" (list $ $part) }}
{{- $data := dig "data" dict (lookup "v1" "Secret" $.Release.Namespace $name) }}
{{- if not $data }}
{{- $host := include "tally.name" (list $ $part) }}
{{- $names := list $host (printf "%s.%s.svc" $host $.Release.Namespace) "localhost" }}
{{- $ca := genCA (printf "%s authority" $host) 3650 }}
{{- $certificate := genSignedCert $host (list "127.0.0.1" "::1") $names 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
{{- if and (eq $part "collector") (not $collectorCa) (not $.Values.agent.collectorUrl) }}
{{- $collectorCa = get $data "ca.crt" | b64dec }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  {{- include "tally.metadata" (list $ $part) | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}
{{- end }}
{{- if .Values.agent.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tally.name" (list . "agent") }}
  {{- include "tally.metadata" (list . "agent") | nindent 2 }}
data:
  {{- if $collectorCa }}
  collector-ca.crt: {{ toJson $collectorCa }}
  agent.conf: {{ print "collector-ca-file = /etc/tally/collector-ca.crt\n" .Values.agent.config | toJson }}
  {{- else }}
  agent.conf: {{ toJson .Values.agent.config }}
  {{- end }}
{{- end }}
