# The API server refuses the port.
apiVersion: v1
kind: Service
metadata: {name: refused}
spec: {ports: [{port: 99999}]}
