# Only Helm 4 has this function, and reads the values' second document.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {{ mustToYaml .Values | nindent 2 }}
