apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {rendered: "{{ now | date "2006-01-02T15:04:05Z07:00" }}", version: "2"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "b-light-{{ randAlpha 6 | lower }}", annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-5"}}
data: {step: "1"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: a-heavy, annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "5", helm.sh/hook-delete-policy: hook-succeeded}}
data: {step: "2"}
---
apiVersion: v1
kind: Secret
metadata: {name: once, annotations: {helm.sh/hook: pre-install}}
stringData: {password: "{{ randAlphaNum 16 }}"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate-{{ .Release.Revision }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: task, image: "migrate:2"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: restore, annotations: {helm.sh/hook: "pre-rollback,post-rollback"}}
data: {step: back}
---
apiVersion: v1
kind: Pod
metadata: {name: backup, annotations: {helm.sh/hook: pre-delete}}
spec: {restartPolicy: Never, containers: [{name: backup, image: "backup:1"}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: farewell, annotations: {helm.sh/hook: post-delete}}
data: {step: last}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: smoke-test, annotations: {helm.sh/hook: test}}
data: {step: never}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scratch, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
