apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  message: {{ .Values.message | quote }}
  supplier: {{ .Values.supplier | quote }}
  values.yaml: "supplier: {{ .Release.Name }}"
