apiVersion: batch/v1
kind: Job
metadata:
  name: check
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "10"
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: task, image: "check:broken"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: never-written}
data: {reached: "no"}
