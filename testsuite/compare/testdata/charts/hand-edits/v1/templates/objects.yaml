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
          image: web:1
          ports: [{name: http, containerPort: 80}]
          env: [{name: DEBUG, value: "on"}, {name: MODE, value: live}]
---
apiVersion: hand-edits.example.com/v1
kind: Crate
metadata: {name: first}
spec: {size: small}
