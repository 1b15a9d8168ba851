{{/*
A namespace holds one agent, so no name or selector depends on the release. That
lets a bundle take over from `helm install` and `kubectl apply` alike.
*/}}
{{- define "slipway-agent.labels" -}}
app.kubernetes.io/name: slipway-agent
{{- end }}

{{/* An agent that deleted these would be gone halfway through its own removal. */}}
{{- define "slipway-agent.metadata" -}}
labels:
  {{- include "slipway-agent.labels" . | nindent 2 }}
{{- if .Values.selfManaged }}
annotations:
  helm.sh/resource-policy: keep
{{- end }}
{{- end }}

{{/* Refuses values that cannot work, where the schema could not say why. */}}
{{- define "slipway-agent.check" -}}
{{- $join := .Values.join }}
{{- if not .Values.image }}
  {{- fail "image is not set: push one with `make images REGISTRY=...`, and name it here" }}
{{- end }}
{{- if hasKey .Values.podLabels "app.kubernetes.io/name" }}
  {{- fail "podLabels sets app.kubernetes.io/name, which selects the pods: use another label" }}
{{- end }}
{{- /* The schema's errors would quote these. */}}
{{- if and $join.token (not (hasPrefix "slipway-" $join.token)) }}
  {{- fail "join.token is not a token: give all of what `slipway cluster add` printed" }}
{{- end }}
{{- if and .Values.link.proxy (not (regexMatch "^(https?|socks5h?)://[^/ ]+/?$" .Values.link.proxy)) }}
  {{- fail "link.proxy is not a proxy's URL: write it like http://proxy.example.com:3128" }}
{{- end }}
{{- if and .Values.link.ca (not (contains "-----BEGIN CERTIFICATE-----" .Values.link.ca)) }}
  {{- fail "link.ca holds no PEM certificate: give the file's content, as with --set-file" }}
{{- end }}
{{- if .Values.selfManaged }}
  {{- if or $join.token (compact (values .Values.link)) }}
    {{- fail "selfManaged keeps join.token and link as they were installed: leave them out" }}
  {{- end }}
  {{- include "slipway-agent.checkInstalled" . }}
{{- else if eq (empty $join.token) (empty $join.existingSecret) }}
  {{- fail "give one of join.existingSecret and join.token: `slipway cluster add` prints the token" }}
{{- end }}
{{- end }}

{{/* With no cluster at hand, as in `slipway lint`, every lookup finds nothing. */}}
{{- define "slipway-agent.checkInstalled" -}}
{{- $namespace := .Release.Namespace }}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
  {{- $running := lookup "apps/v1" "Deployment" $namespace "slipway-agent" }}
  {{- if not (and $running (lookup "v1" "Secret" $namespace "slipway-agent-link")) }}
    {{- fail (printf "this chart installed no agent in the namespace %s: set defaultNamespace to the agent's, or leave this cluster out" $namespace) }}
  {{- end }}
  {{- $release := dig "metadata" "annotations" "meta.helm.sh/release-name" .Release.Name $running }}
  {{- if ne $release .Release.Name }}
    {{- fail (printf "the agent was installed as the release %s: set helm.releaseName to that" $release) }}
  {{- end }}
{{- end }}
{{- end }}
