package embedded

import (
	"net/netip"
	"time"

	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/primitives"
)

const clusterName = "active"

func serverConfig(database *config.SQL, services map[primitives.ServiceName]netip.AddrPort) *config.Config {
	frontend := services[primitives.FrontendService].String()
	c := &config.Config{
		Global: config.Global{Membership: config.Membership{BroadcastAddress: "127.0.0.1"}},
		Persistence: config.Persistence{
			DefaultStore: "sqlite", VisibilityStore: "sqlite", NumHistoryShards: 1,
			DataStores: map[string]config.DataStore{"sqlite": {SQL: database}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		PublicClient:        config.PublicClient{HostPort: frontend},
		Services:            map[string]config.Service{},
	}
	for name, address := range services {
		c.Services[string(name)] = config.Service{RPC: config.RPC{BindOnIP: address.Addr().String(), GRPCPort: int(address.Port())}}
	}
	return c
}

// settings fit Temporal to one machine that serves thousands of agents, each with a queue and a long poll.
func settings() dynamicconfig.StaticClient {
	const plenty = 100_000
	client := dynamicconfig.StaticClient{
		dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
		dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,

		dynamicconfig.FrontendMaxConcurrentLongRunningRequestsPerInstance.Key(): plenty,
		dynamicconfig.FrontendRPS.Key():                                         plenty,
		dynamicconfig.FrontendMaxNamespaceRPSPerInstance.Key():                  plenty,
		dynamicconfig.FrontendPersistenceMaxQPS.Key():                           plenty,
		dynamicconfig.MatchingRPS.Key():                                         plenty,
		dynamicconfig.MatchingPersistenceMaxQPS.Key():                           plenty,
		dynamicconfig.HistoryRPS.Key():                                          plenty,
		dynamicconfig.HistoryPersistenceMaxQPS.Key():                            plenty,

		// SQLite does one thing at a time. With hundreds of activities being handed out at once, each outwaits the
		// second that Temporal allows for it, and one that is marked as started just then is lost until its heartbeat is due.
		dynamicconfig.TransferProcessorSchedulerWorkerCount.Key(): 8,
		// A batch's clusters can all answer during one workflow task. Past this limit Temporal fails the task, and the batch is replayed.
		dynamicconfig.MaximumBufferedEventsBatch.Key(): 1000,
		// It holds the activities that are on their way to clusters, which are otherwise read back when an agent takes them.
		// Every rollout adds to it until it is full, and an event takes some five times the size that is counted.
		dynamicconfig.EventsCacheMaxSizeBytes.Key(): 2 << 20,
		// Workflows that have ended would stay in this cache until it is full, at some 30 KB each.
		dynamicconfig.HistoryCacheHostLevelMaxSize.Key(): 8192,
		dynamicconfig.HistoryCacheTTL.Key():              time.Minute,
		dynamicconfig.HistoryCacheBackgroundEvict.Key(): dynamicconfig.CacheBackgroundEvictSettings{
			Enabled: true, LoopInterval: 10 * time.Second, MaxEntryPerCall: 1024,
		},
		// It serves replication to other Temporal clusters, and there are none.
		dynamicconfig.XDCCacheMaxSizeBytes.Key(): 0,

		// Each queue would wake for these, which serve partitions and metrics that it does not have.
		// Not zero, which is said to turn them off: the first then spins for ever once its queue is unloaded.
		dynamicconfig.MatchingEphemeralDataUpdateInterval.Key(): time.Hour,
		dynamicconfig.MatchingBacklogMetricsEmitInterval.Key():  time.Hour,

		// It would report to Temporal's makers.
		dynamicconfig.EnableServerVersionCheck.Key(): false,
		// It would need Temporal's worker service.
		dynamicconfig.EnableParentClosePolicyWorker.Key(): false,
	}
	// Temporal caches a setting by its address, and would make and cache a bare value anew on every read.
	for key, value := range client {
		client[key] = []dynamicconfig.ConstrainedValue{{Value: value}}
	}
	return client
}
