- workspace: fleet-default
  source:
    name: shop
    labels: {team: shop}
    spec:
      repo: https://git.example.com/acme/shop
      branch: main
      paths: [apps/*]
      targets: [{clusterGroup: prod}]
      correctDrift: {enabled: true}
      clientSecretName: git
      follow: true
      pollingInterval: 1m0s
- workspace: fleet-default
  cluster:
    name: eu-1
    labels: {version: "1.10"}
    annotations: {owner: Zoë}
    templateValues: {motd: "  indented\nline\n"}
- workspace: fleet-default
  resource:
    kind: Secret
    name: git
    type: kubernetes.io/basic-auth
    data: {github: aG9vaw==, password: aHVudGVyMg==, username: Z2l0}
- workspace: fleet-default
  credential: {name: git, username: git, password: hunter2, webhook: {github: hook}}
