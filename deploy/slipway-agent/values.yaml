# The agent's image, with a tag or a digest. Required: `make images REGISTRY=...`
# builds it, and pushes it to a registry of yours.
image: ""
# Names of Secrets, as in a pod: [{name: registry}].
imagePullSecrets: []

# The token from `slipway cluster add`, or an enrolment token. Give one of the two.
join:
  # The name of a Secret that has the token under the key "token".
  existingSecret: ""
  # The token itself, which Helm then keeps in the release's history.
  token: ""

# How this cluster reaches the hub. These are kept in the Secret
# slipway-agent-link, so that a bundle can upgrade the agent without knowing them.
link:
  # The cluster's name, with an enrolment token.
  name: ""
  # The hub's URL, in place of the one in the token.
  hub: ""
  # A proxy's URL, and the hosts to reach without it. The API server is always one.
  proxy: ""
  noProxy: ""
  # Extra CAs as PEM, for a proxy that ends TLS.
  ca: ""

# Set by fleet.yaml, where the agent deploys this chart itself. Join and link then
# stay as they were installed, and removing the release deletes nothing.
selfManaged: false

# The ClusterRole that the agent is bound to. It must allow all that bundles deploy.
clusterRole: cluster-admin

logLevel: info
# More variables, as in a container. Every flag of the agent has one.
extraEnv: []

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

# Set the IDs to null where the platform assigns them, as OpenShift does.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "9090"
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
