before:
  upgrade:
    - [set, env, deployment/web, DEBUG=verbose, MODE=test, ADDED=by-hand]
    - [patch, crates.hand-edits.example.com, first, --type, merge, --patch, 'spec: {size: huge}']
    - [patch, deployment/web, --patch, 'spec: {template: {spec: {containers: [{name: web, ports: [{name: debug, containerPort: 81}]}]}}}']
