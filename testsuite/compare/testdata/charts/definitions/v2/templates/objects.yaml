apiVersion: v1
kind: ConfigMap
metadata: {name: prepare, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
data: {step: first}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: racks.definitions.example.com}
spec:
  group: definitions.example.com
  scope: Namespaced
  names: {kind: Rack, plural: racks}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {size: {type: string}, height: {type: string}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bins.definitions.example.com}
spec:
  group: definitions.example.com
  scope: Namespaced
  names: {kind: Bin, plural: bins}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {size: {type: string}}}
---
apiVersion: definitions.example.com/v1
kind: Crate
metadata: {name: first}
spec: {size: large}
