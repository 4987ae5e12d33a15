{{- if and .Values.agent.enabled .Values.agent.kubernetes }}
{{- $agent := list . "agent" }}
{{- $role := printf "%s-%s" .Release.Namespace (include "tally.name" $agent) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tally.name" $agent }}
  {{- include "tally.metadata" $agent | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tally.name" $agent }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
