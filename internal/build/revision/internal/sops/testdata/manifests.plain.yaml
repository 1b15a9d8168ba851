apiVersion: v1
kind: Secret
metadata: {name: one}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Secret
metadata: {name: two}
data: {token: c2VjcmV0}
