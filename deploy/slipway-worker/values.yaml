# The worker's image, with a tag or a digest. Required: `make images REGISTRY=...`
# builds it, and pushes it to a registry of yours.
image: ""
# Names of Secrets, as in a pod: [{name: registry}].
imagePullSecrets: []

# The https URL at which agents, the CLI and browsers reach the hub. Required: join tokens
# hold it. The console is there, and sign-on returns to its /auth/callback.
advertise: ""

# More than one needs database and temporal.
replicas: 1

# Stops the hub and keeps its pod, so that `kubectl exec` can restore a backup there.
maintenance: false

# Each value that ends in Secret is the name of a Secret that you make.

# The hub's key, under "hub.key". `slipway-worker key new` prints one. Required
# with database; without, the worker makes a key and keeps it on its volume.
keySecret: ""

# An outside PostgreSQL, in place of SQLite. It needs temporal.
database:
  # Its postgres:// URL, under "url".
  urlSecret: ""

# An outside Temporal, in place of the embedded one.
temporal:
  # HOST:PORT.
  address: ""
  # One that no other hub uses; "default" if empty.
  namespace: ""
  # The URL of its UI, for links to rollouts.
  ui: ""
  # Each of the four settings below it turns TLS on too.
  tls: false
  serverName: ""
  # Its CA, under "ca.crt".
  caSecret: ""
  # A client certificate, under "tls.crt" and "tls.key".
  clientCertSecret: ""
  # An API key, under "apiKey".
  apiKeySecret: ""

# The certificate that Git hosts and browsers are shown, under "tls.crt" and "tls.key".
# Browsers warn of the console unless this or the Ingress has one.
tlsSecret: ""

# The volume for SQLite and the embedded Temporal. An uninstall leaves it.
persistence:
  size: 10Gi
  # The cluster's default if empty.
  storageClass: ""
  existingClaim: ""

service:
  type: ClusterIP
  port: 443
  # Local keeps callers' own addresses, for the audit log and the rate limits. Not for ClusterIP.
  externalTrafficPolicy: ""
  # The CIDRs that a LoadBalancer admits. With none, it admits all.
  loadBalancerSourceRanges: []
  # A fixed port on each node. Not for ClusterIP.
  nodePort: 0
  annotations: {}

# For the host of advertise. The controller must speak HTTPS to the worker, pass
# WebSockets and allow uploads of 256 MiB: say so in its own annotations.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # The certificate, if the controller ends TLS.
  tlsSecret: ""

logLevel: info
# As in a container and its pod: for a proxy, or the database's CA. Every flag of the worker has a variable.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}

# Set the IDs to null where the platform assigns them, as OpenShift does.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "9090"
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
