{{- define "slipway-worker.name" -}}
{{- if contains "slipway" .Release.Name }}{{ .Release.Name }}
{{- else }}{{ printf "%s-slipway-worker" .Release.Name | trunc 63 | trimSuffix "-" }}
{{- end }}
{{- end }}

{{- define "slipway-worker.labels" -}}
app.kubernetes.io/name: slipway-worker
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "slipway-worker.metadata" -}}
name: {{ include "slipway-worker.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "slipway-worker.labels" . | nindent 2 }}
{{- end }}

{{/* Not empty if the worker keeps anything on its own disk. */}}
{{- define "slipway-worker.stateful" -}}
{{- if not .Values.database.urlSecret }}true{{ end }}
{{- end }}

{{/* The Secrets that are mounted, each with the variables that name its files. */}}
{{- define "slipway-worker.secrets" -}}
{{- with .Values.keySecret }}
key: {secret: {{ quote . }}, files: {SLIPWAY_KEY_FILE: hub.key}}
{{- end }}
{{- with .Values.tlsSecret }}
tls: {secret: {{ quote . }}, files: {SLIPWAY_TLS_CERT_FILE: tls.crt, SLIPWAY_TLS_KEY_FILE: tls.key}}
{{- end }}
{{- with .Values.temporal.caSecret }}
temporal-ca: {secret: {{ quote . }}, files: {SLIPWAY_TEMPORAL_CA_FILE: ca.crt}}
{{- end }}
{{- with .Values.temporal.clientCertSecret }}
temporal-client: {secret: {{ quote . }}, files: {SLIPWAY_TEMPORAL_CERT_FILE: tls.crt, SLIPWAY_TEMPORAL_KEY_FILE: tls.key}}
{{- end }}
{{- with .Values.temporal.apiKeySecret }}
temporal-api-key: {secret: {{ quote . }}, files: {SLIPWAY_TEMPORAL_API_KEY_FILE: apiKey}}
{{- end }}
{{- end }}

{{- define "slipway-worker.host" -}}
{{- (urlParse .Values.advertise).hostname | lower }}
{{- end }}

{{/* Refuses values that cannot work, where the schema could not say why. */}}
{{- define "slipway-worker.check" -}}
{{- $stateful := include "slipway-worker.stateful" . }}
{{- with .Values }}
{{- if not .image }}
  {{- fail "image is not set: push one with `make images REGISTRY=...`, and name it here" }}
{{- end }}
{{- if not .advertise }}
  {{- fail "advertise is not set: give the URL at which agents reach the hub, like https://hub.example.com" }}
{{- end }}
{{- if and $stateful (gt (int .replicas) 1) }}
  {{- fail "replicas is more than 1, but only one worker can use SQLite or the embedded Temporal: set database.urlSecret and temporal.address" }}
{{- end }}
{{- if and .database.urlSecret (not .temporal.address) }}
  {{- fail "database.urlSecret needs temporal.address: workers that share a store must share their workflows too" }}
{{- end }}
{{- if and .database.urlSecret (not .keySecret) }}
  {{- fail "database.urlSecret needs keySecret: put what `slipway-worker key new` prints in a Secret, under hub.key" }}
{{- end }}
{{- if and (not .temporal.address) (compact (values .temporal)) }}
  {{- fail "temporal has settings but no address: set temporal.address, or leave them out for the embedded Temporal" }}
{{- end }}
{{- if and (not $stateful) (or .persistence.existingClaim .persistence.storageClass) }}
  {{- fail "with database and temporal the worker has no volume: leave persistence out" }}
{{- end }}
{{- if and .ingress.enabled (regexMatch "^[0-9.]+$|:" (include "slipway-worker.host" $)) }}
  {{- fail "an Ingress cannot route by IP address: give advertise a host name" }}
{{- end }}
{{- range $key, $value := pick .service "externalTrafficPolicy" "nodePort" }}
  {{- if and $value (eq $.Values.service.type "ClusterIP") }}
    {{- fail (printf "service.%s needs service.type NodePort or LoadBalancer: set one, or leave it out" $key) }}
  {{- end }}
{{- end }}
{{- if and .service.loadBalancerSourceRanges (ne .service.type "LoadBalancer") }}
  {{- fail "service.loadBalancerSourceRanges needs service.type LoadBalancer: set that, or leave it out" }}
{{- end }}
{{- if pick .podLabels "app.kubernetes.io/name" "app.kubernetes.io/instance" }}
  {{- fail "podLabels sets app.kubernetes.io/name or instance, which select the pods: use other labels" }}
{{- end }}
{{- end }}
{{- end }}
