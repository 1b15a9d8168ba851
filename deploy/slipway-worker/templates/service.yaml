{{- /* Metrics have no login, and a Service may be public, so they are scraped from the pods. */ -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "slipway-worker.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.externalTrafficPolicy }}
  externalTrafficPolicy: {{ . }}
  {{- end }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    {{- include "slipway-worker.labels" . | nindent 4 }}
  ports:
    - name: https
      appProtocol: https
      port: {{ .Values.service.port }}
      targetPort: https
      {{- with .Values.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
