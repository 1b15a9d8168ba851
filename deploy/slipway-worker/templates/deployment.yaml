{{- include "slipway-worker.check" . }}
{{- $name := include "slipway-worker.name" . }}
{{- $stateful := include "slipway-worker.stateful" . }}
{{- $secrets := include "slipway-worker.secrets" . | fromYaml }}
{{- $temporal := .Values.temporal -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slipway-worker.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $stateful }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "slipway-worker.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "slipway-worker.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      {{- /* A Service named slipway-something would set SLIPWAY_* variables, which are flags. */}}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not $stateful }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "slipway-worker.labels" . | nindent 14 }}
      {{- end }}
      containers:
        - name: worker
          image: {{ .Values.image | quote }}
          {{- /* Variables and not arguments, so that the commands of `kubectl exec` get them too. */}}
          env:
            - {name: SLIPWAY_DATA, value: /var/lib/slipway}
            - {name: SLIPWAY_LISTEN, value: ":7443"}
            - {name: SLIPWAY_METRICS_LISTEN, value: ":9090"}
            - {name: SLIPWAY_ADVERTISE, value: {{ .Values.advertise | quote }}}
            - {name: SLIPWAY_LOG_LEVEL, value: {{ .Values.logLevel | quote }}}
            {{- if .Values.maintenance }}
            - {name: SLIPWAY_MAINTENANCE, value: "true"}
            {{- end }}
            {{- with .Values.database.urlSecret }}
            - name: SLIPWAY_DATABASE
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: url}
            {{- end }}
            {{- range $variable, $value := dict
                  "SLIPWAY_TEMPORAL" $temporal.address
                  "SLIPWAY_TEMPORAL_NAMESPACE" $temporal.namespace
                  "SLIPWAY_TEMPORAL_UI" $temporal.ui
                  "SLIPWAY_TEMPORAL_TLS" $temporal.tls
                  "SLIPWAY_TEMPORAL_SERVER_NAME" $temporal.serverName }}
            {{- if $value }}
            - {name: {{ $variable }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- range $volume, $mounted := $secrets }}
            {{- range $variable, $file := $mounted.files }}
            - {name: {{ $variable }}, value: /etc/slipway/{{ $volume }}/{{ $file }}}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: 7443}
            - {name: metrics, containerPort: 9090}
          {{- /* Ten minutes, for a migration. */}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          {{- /* A pod in maintenance is never ready, and `helm upgrade --wait` has to end. */}}
          {{- if not .Values.maintenance }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/slipway}
            - {name: tmp, mountPath: /tmp}
            {{- range $volume, $_ := $secrets }}
            - {name: {{ $volume }}, mountPath: /etc/slipway/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          {{- if $stateful }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- range $volume, $mounted := $secrets }}
        - name: {{ $volume }}
          secret:
            secretName: {{ quote $mounted.secret }}
            items:
              {{- range $file := $mounted.files }}
              - {key: {{ $file }}, path: {{ $file }}}
              {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
