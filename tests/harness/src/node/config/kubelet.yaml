apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /run/node/volume-plugins

# The machine's cgroups and kernel settings are out of reach, so no limit of a pod is enforced.
featureGates:
  KubeletInUserNamespace: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false

# The machine's swap and free space are no reason to refuse or evict a pod.
failSwapOn: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard:
  nodefs.available: 0%

# Pods ask CoreDNS, and learn nothing of the machine's resolver.
clusterDomain: cluster.local
clusterDNS: [10.200.0.1]
resolvConf: ""

# The API server has no client certificate to show for `kubectl logs` and `kubectl exec`.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization:
  mode: AlwaysAllow
