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
          image: web:2
          ports: [{containerPort: 80, protocol: null}, {containerPort: 81, protocol: ""}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: once
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: task, image: "task:1", env: [{name: MODE, value: a}, {name: MODE, value: b}]}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: characters}
data: {version: "2", text: "del \x7f, next line \u0085, c1 \u009b"}
---
apiVersion: v1
kind: ConfigMapList
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: listed}, data: {version: "2"}}
---
apiVersion: v1
kind: List
metadata: {annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: listed-hook}}
---
# Nothing reads a test until it is run.
kind: Pod
metadata: {name: malformed, annotations: {helm.sh/hook: test}}
spec: {containers: none}
