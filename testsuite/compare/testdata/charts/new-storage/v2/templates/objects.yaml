apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {version: "2"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: racks.new-storage.example.com}
spec:
  group: new-storage.example.com
  scope: Namespaced
  names: {kind: Rack, plural: racks}
  versions:
    - name: v1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {size: {type: string}}}
    - name: v2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {size: {type: string}}}
