comparePatches:
  - {apiVersion: v1, kind: ConfigMap, namespace: controlled, name: tuning, jsonPointers: [/data/limit]}
before:
  upgrade:
    - [patch, configmap, tuning, --patch, 'data: {limit: "99"}']
    - [patch, validatingwebhookconfiguration, controlled, --field-manager, injector, --patch, 'webhooks: [{name: check.example.com, clientConfig: {caBundle: aW5qZWN0ZWQ=}}]']
