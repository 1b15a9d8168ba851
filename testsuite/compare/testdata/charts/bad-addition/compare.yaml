# A variable cannot have both a value and a valueFrom.
before:
  upgrade:
    - - patch
      - deployment/web
      - --patch
      - 'spec: {template: {spec: {containers: [{name: web, env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: login, key: token}}}]}]}}}'
