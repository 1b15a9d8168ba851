# Popular kinds that the general rules alone would get wrong. An entry adds to those rules:
#
#   needs               conditions that must be there, and True
#   ignore              conditions that do not count, as in ignore.conditions
#   inProgress, failed  CEL that overrules them when it is true
#   current             CEL that takes their place, but for conditions that count even beside Ready
#   wants               what the CEL looks for, to end the sentence "it needs ..."
#   silent              no controller is expected to write a status
#
# A kind fails only where its controller has stopped trying, because a failure ends a wait at once.

- {group: apiregistration.k8s.io, kinds: [APIService], needs: [Available]}

# A volume is ready for a claim, or has had one, in every other phase.
- group: ""
  kinds: [PersistentVolume]
  wants: any phase but Failed
  current: status.?phase.orValue('') != 'Failed'

# A target with no replicas is not scaled, on purpose.
- {group: autoscaling, kinds: [HorizontalPodAutoscaler], ignore: [{type: ScalingActive, reason: ScalingDisabled}]}

# This condition only carries a count, and is always Unknown.
- {group: cilium.io, kinds: [CiliumLoadBalancerIPPool], ignore: [{type: cilium.io/IPsAvailable}]}

- group: argoproj.io
  kinds: [Rollout]
  wants: the phase Healthy, for its latest template
  inProgress: >-
    status.?phase.orValue('') == 'Paused' || size(status) == 0 ||
    !has(status.phase) && !has(status.abort) && status.?updatedReplicas.orValue(0) < spec.?replicas.orValue(0) ||
    has(status.workloadObservedGeneration) &&
    metadata.?annotations[?'rollout.argoproj.io/workload-generation'].orValue(status.workloadObservedGeneration) != status.workloadObservedGeneration
  failed: status.?phase.orValue('') == 'Degraded' || status.?abort.orValue(false)

- group: flagger.app
  kinds: [Canary]
  wants: the phase Succeeded or Initialized
  failed: status.?phase.orValue('') == 'Failed'
  current: status.?phase.orValue('') in ['Succeeded', 'Initialized']

- {group: gateway.networking.k8s.io, kinds: [GatewayClass], needs: [Accepted]}
- group: gateway.networking.k8s.io
  kinds: [Gateway]
  needs: [Accepted, Programmed]
  wants: all of its listeners working
  inProgress: >-
    status.?listeners.orValue([]).exists(l, l.?conditions.orValue([]).exists(c,
      c.type in ['Accepted', 'Programmed', 'ResolvedRefs'] && c.status != 'True'))
- group: gateway.networking.k8s.io
  kinds: [HTTPRoute, GRPCRoute, TLSRoute, TCPRoute, UDPRoute]
  wants: to be accepted by each of its parents
  inProgress: >-
    !spec.?parentRefs.orValue([{}]).all(r, status.?parents.orValue([]).exists(p,
      (!has(r.name) || p.?parentRef.?name.orValue(r.name) == r.name) &&
      p.?conditions.orValue([]).exists(c, c.type == 'Accepted' &&
        (c.?observedGeneration.orValue(0) in [0, null] || c.observedGeneration >= metadata.?generation.orValue(0)))))

- {group: cert-manager.io, kinds: [Certificate, Issuer, ClusterIssuer], needs: [Ready]}
- {group: external-secrets.io, kinds: [ExternalSecret, SecretStore, ClusterSecretStore], needs: [Ready]}
- {group: bitnami.com, kinds: [SealedSecret], needs: [Synced]}

- {group: monitoring.coreos.com, kinds: [Prometheus, Alertmanager], needs: [Available]}
- {group: monitoring.coreos.com, kinds: [ServiceMonitor, PodMonitor, Probe, PrometheusRule, ScrapeConfig, AlertmanagerConfig], silent: true}

# Active is False while there is nothing to scale for.
- group: keda.sh
  kinds: [ScaledObject, ScaledJob]
  needs: [Ready]
  ignore: [{type: Active}]
  wants: working triggers, in place of its fallback
  inProgress: status.?conditions.orValue([]).exists(c, c.type == 'Fallback' && c.status == 'True')

- {group: kafka.strimzi.io, kinds: [Kafka, KafkaTopic, KafkaUser, KafkaConnect, KafkaConnector], needs: [Ready]}

- group: elasticsearch.k8s.elastic.co
  kinds: [Elasticsearch]
  wants: the phase Ready, green health and all of its nodes
  failed: status.?phase.orValue('') == 'Invalid'
  current: >-
    status.?phase.orValue('') == 'Ready' && status.?health.orValue('') == 'green' &&
    status.?availableNodes.orValue(0) >= spec.?nodeSets.orValue([]).map(set, set.?count.orValue(0)).sum()

- group: ceph.rook.io
  kinds: [CephCluster]
  wants: HEALTH_OK, in the state Created or Connected
  current: status.?ceph.?health.orValue('') == 'HEALTH_OK' && status.?state.orValue('') in ['Created', 'Connected']

# NoWarnings is advice about the spec, such as on memory limits.
- {group: rabbitmq.com, kinds: [RabbitmqCluster], needs: [ClusterAvailable, AllReplicasReady], ignore: [{type: NoWarnings}]}

- {group: pkg.crossplane.io, kinds: [Provider, Configuration, Function], needs: [Installed, Healthy]}
# This entry stands for every kind that has spec.forProvider.
- {group: crossplane.io, kinds: [Managed], needs: [Ready, Synced]}

- group: cluster.x-k8s.io
  kinds: [MachineDeployment]
  wants: the phase Running
  failed: status.?phase.orValue('') == 'Failed'
  inProgress: "!(status.?phase.orValue('') in ['Running', 'Failed'])"

# An upgrade that waits for a person's approval leaves the installed version running.
- group: operators.coreos.com
  kinds: [Subscription]
  wants: an installed operator, with no install plan under way
  failed: status.?conditions.orValue([]).exists(c, c.type == 'InstallPlanFailed' && c.status == 'True')
  current: >-
    !status.?conditions.orValue([]).exists(c, c.type in ['ResolutionFailed', 'CatalogSourcesUnhealthy'] && c.status == 'True') &&
    (status.?conditions.orValue([]).exists(c, c.type == 'InstallPlanPending' && c.status == 'True') ?
      has(status.installedCSV) && status.conditions.exists(c, c.?reason.orValue('') == 'RequiresApproval') :
      !(status.?state.orValue('') in ['', 'UpgradeAvailable', 'UpgradePending', 'UpgradeFailed']))

- group: acid.zalan.do
  kinds: [postgresql]
  wants: the PostgresClusterStatus Running
  failed: status.?PostgresClusterStatus.orValue('') in ['CreateFailed', 'Invalid']
  current: status.?PostgresClusterStatus.orValue('') == 'Running'

# Older operators count no pods of a DaemonSet.
- group: opentelemetry.io
  kinds: [OpenTelemetryCollector]
  wants: all of its replicas ready, or the mode sidecar
  current: >-
    spec.?mode.orValue('') == 'sidecar' ||
    [status.?scale.?statusReplicas.orValue('').split('/')].all(n, spec.?mode.orValue('') == 'daemonset' ?
      has(status.version) && size(n) < 2 || size(n) == 2 && n[0] == n[1] :
      size(n) == 2 && n[0] == n[1] && (n[0] != '0' || spec.?replicas.orValue(1) == 0))

- group: snapshot.storage.k8s.io
  kinds: [VolumeSnapshot]
  wants: readyToUse set, and no error
  current: status.?readyToUse.orValue(false) && !has(status.error)
