apiVersion: v1
kind: ConfigMap
metadata: {name: frozen}
immutable: true
data: {mode: safe}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 8082}]}
