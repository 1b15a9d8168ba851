apiVersion: v1
kind: ConfigMap
metadata: {name: compare-failure}
data: {added: by the upgrade that fails}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: compare-failure
  annotations:
    helm.sh/hook: post-upgrade
    helm.sh/hook-weight: "1000000"
    helm.sh/hook-delete-policy: before-hook-creation,hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: check, image: "check:broken"}]
