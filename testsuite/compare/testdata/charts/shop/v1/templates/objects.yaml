{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
{{- $password := dig "data" "password" (randAlphaNum 20 | b64enc) $old }}
{{- $ca := genCA "shop" 30 }}
# The password is drawn once, and the certificate at each rendering.
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ $password }}
  config: {{ printf "user: shop\npassword: %s\n" (b64dec $password) | b64enc }}
  ca.crt: {{ b64enc $ca.Cert }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: config-{{ .Values.release }}
  annotations: {example.com/revision: "{{ .Release.Revision }}"}
data: {greeting: "{{ .Values.greeting }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: web:{{ .Values.release }}
          envFrom: [{configMapRef: {name: "config-{{ .Values.release }}"}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers:
        - name: db
          image: db:{{ .Values.release }}
