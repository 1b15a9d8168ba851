{{- include "slipway-agent.check" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slipway-agent
  namespace: {{ .Release.Namespace | quote }}
  {{- include "slipway-agent.metadata" . | nindent 2 }}
spec:
  replicas: 1
  {{- /* The old pod runs until the new one has stood by for a while, so a bad image leaves an agent to undo it. */}}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "slipway-agent.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "slipway-agent.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- if not .Values.selfManaged }}
      {{- $_ := set $annotations "slipway.dev/secrets" (list .Values.join .Values.link | toJson | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: slipway-agent
      {{- /* A Service named slipway-something would set SLIPWAY_* variables, which are flags. */}}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ .Values.image | quote }}
          args:
            - --namespace={{ .Release.Namespace }}
            - --metrics-listen=:9090
            - --log-level={{ .Values.logLevel }}
          env:
            {{- /* An agent that has joined needs no token. */}}
            - name: SLIPWAY_JOIN
              valueFrom:
                secretKeyRef: {name: {{ .Values.join.existingSecret | default "slipway-agent-join" | quote }}, key: token, optional: true}
            {{- range $name, $key := dict "SLIPWAY_NAME" "name" "SLIPWAY_HUB" "hub" "SLIPWAY_CA_FILE" "caFile" "HTTPS_PROXY" "proxy" "LINK_NO_PROXY" "noProxy" }}
            - name: {{ $name }}
              valueFrom:
                secretKeyRef: {name: slipway-agent-link, key: {{ $key }}}
            {{- end }}
            {{- /* This belongs to the pod, and needs no volume, which would hold up a drain. */}}
            - name: SLIPWAY_RUN_DIR
              value: /dev/shm
            - name: NO_PROXY
              value: $(KUBERNETES_SERVICE_HOST),$(LINK_NO_PROXY)
            {{- with dig "limits" "memory" "" (.Values.resources | default dict) }}
            - name: SLIPWAY_MEMORY_LIMIT
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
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
            - {name: ca, mountPath: /etc/slipway, readOnly: true}
      volumes:
        - name: ca
          secret:
            secretName: slipway-agent-link
            items: [{key: ca, path: ca.crt}]
