# For each map in a chart's values that takes no other keys: its path, then the keys that it takes.
# With these a misplaced value is refused before there is a Kubernetes to run Helm against.
dask-gateway:
  .: controller enabled fullnameOverride gateway global nameOverride rbac traefik
  controller: affinity annotations backoffBaseDelay backoffMaxDelay completedClusterCleanupPeriod
    completedClusterMaxAge enabled image imagePullSecrets k8sApiRateLimit k8sApiRateLimitBurst loglevel
    nodeSelector resources tolerations
  controller.image: name pullPolicy tag
  gateway: affinity annotations auth backend env extraConfig image imagePullSecrets livenessProbe loglevel
    nodeSelector prefix readinessProbe replicas resources service tolerations
  gateway.auth: custom jupyterhub kerberos simple type
  gateway.auth.custom: class config
  gateway.auth.jupyterhub: apiToken apiTokenFromSecretKey apiTokenFromSecretName apiUrl jupyterhubServiceName
  gateway.auth.kerberos: keytab
  gateway.auth.simple: password
  gateway.backend: environment image imagePullSecrets namespace scheduler worker
  gateway.backend.image: name pullPolicy tag
  gateway.backend.scheduler: cores extraContainerConfig extraPodConfig memory
  gateway.backend.scheduler.cores: limit request
  gateway.backend.scheduler.memory: limit request
  gateway.backend.worker: cores extraContainerConfig extraPodConfig memory threads
  gateway.backend.worker.cores: limit request
  gateway.backend.worker.memory: limit request
  gateway.image: name pullPolicy tag
  gateway.service: annotations
  rbac: controller enabled gateway traefik
  rbac.controller: serviceAccountName
  rbac.gateway: serviceAccountName
  rbac.traefik: serviceAccountName
  traefik: additionalArguments affinity annotations dashboard image imagePullSecrets installTraefik loglevel
    nodeSelector replicas resources service tolerations
  traefik.image: name pullPolicy tag
  traefik.service: annotations ports spec type
  traefik.service.ports: tcp web
  traefik.service.ports.tcp: nodePort port
  traefik.service.ports.web: nodePort port
jupyterhub:
  .: cull custom debug enabled fullnameOverride global httpRoute hub imagePullSecret imagePullSecrets ingress
    nameOverride prePuller proxy rbac scheduling singleuser
  cull: adminUsers concurrency enabled every maxAge removeNamedServers timeout users
  debug: enabled
  httpRoute: annotations enabled gateway hostnames
  httpRoute.gateway: name namespace sectionName
  hub: activeServerLimit allowNamedServers annotations args authenticatePrometheus baseUrl command
    concurrentSpawnLimit config consecutiveFailureLimit containerSecurityContext cookieSecret db
    deploymentStrategy existingSecret extraConfig extraContainers extraEnv extraFiles extraPodSpec
    extraVolumeMounts extraVolumes fsGid image initContainers labels lifecycle livenessProbe loadRoles
    namedServerLimitPerUser networkPolicy nodeSelector pdb podSecurityContext readinessProbe redirectToServer
    resources revisionHistoryLimit service serviceAccount services shutdownOnLogout templatePaths templateVars
    tolerations
  hub.db: password pvc type upgrade url
  hub.db.pvc: accessModes annotations selector storage storageClassName subPath
  hub.deploymentStrategy: rollingUpdate type
  hub.image: name pullPolicy pullSecrets tag
  hub.lifecycle: postStart preStop
  hub.networkPolicy: allowedIngressPorts egress egressAllowRules enabled ingress interNamespaceAccessLabels
  hub.networkPolicy.egressAllowRules: cloudMetadataServer dnsPortsCloudMetadataServer
    dnsPortsKubeSystemNamespace dnsPortsPrivateIPs nonPrivateIPs privateIPs
  hub.pdb: enabled maxUnavailable minAvailable
  hub.service: annotations extraPorts ipFamilies ipFamilyPolicy loadBalancerIP ports type
  hub.service.ports: appProtocol nodePort
  hub.serviceAccount: annotations create name
  ingress: annotations enabled extraPaths hosts ingressClassName pathSuffix pathType tls
  prePuller: annotations containerSecurityContext continuous extraImages extraTolerations hook labels pause
    pullProfileListImages resources revisionHistoryLimit
  prePuller.continuous: daemonsetAnnotations enabled serviceAccount
  prePuller.continuous.serviceAccount: annotations create name
  prePuller.hook: containerSecurityContext daemonsetAnnotations enabled image nodeSelector
    podSchedulingWaitDuration pullOnlyOnChanges resources serviceAccount serviceAccountImagePuller tolerations
  prePuller.hook.image: name pullPolicy pullSecrets tag
  prePuller.hook.serviceAccount: annotations create name
  prePuller.hook.serviceAccountImagePuller: annotations create name
  prePuller.pause: containerSecurityContext image
  prePuller.pause.image: name pullPolicy pullSecrets tag
  proxy: annotations chp deploymentStrategy https labels secretSync secretToken service traefik
  proxy.chp: containerSecurityContext defaultTarget errorTarget extraCommandLineFlags extraEnv extraPodSpec
    image livenessProbe networkPolicy nodeSelector pdb readinessProbe resources revisionHistoryLimit
    tolerations
  proxy.chp.image: name pullPolicy pullSecrets tag
  proxy.chp.networkPolicy: allowedIngressPorts egress egressAllowRules enabled ingress
    interNamespaceAccessLabels
  proxy.chp.networkPolicy.egressAllowRules: cloudMetadataServer dnsPortsCloudMetadataServer
    dnsPortsKubeSystemNamespace dnsPortsPrivateIPs nonPrivateIPs privateIPs
  proxy.chp.pdb: enabled maxUnavailable minAvailable
  proxy.deploymentStrategy: rollingUpdate type
  proxy.https: enabled hosts letsencrypt manual secret type
  proxy.https.letsencrypt: acmeServer contactEmail
  proxy.https.manual: cert key
  proxy.https.secret: crt key name
  proxy.secretSync: containerSecurityContext image resources
  proxy.secretSync.image: name pullPolicy pullSecrets tag
  proxy.service: annotations disableHttpPort externalIPs extraPorts ipFamilies ipFamilyPolicy labels
    loadBalancerIP loadBalancerSourceRanges nodePorts type
  proxy.service.nodePorts: http https
  proxy.traefik: containerSecurityContext extraDynamicConfig extraEnv extraInitContainers extraPodSpec
    extraPorts extraStaticConfig extraVolumeMounts extraVolumes hsts image labels networkPolicy nodeSelector
    pdb resources revisionHistoryLimit serviceAccount tolerations
  proxy.traefik.hsts: includeSubdomains maxAge preload
  proxy.traefik.image: name pullPolicy pullSecrets tag
  proxy.traefik.networkPolicy: allowedIngressPorts egress egressAllowRules enabled ingress
    interNamespaceAccessLabels
  proxy.traefik.networkPolicy.egressAllowRules: cloudMetadataServer dnsPortsCloudMetadataServer
    dnsPortsKubeSystemNamespace dnsPortsPrivateIPs nonPrivateIPs privateIPs
  proxy.traefik.pdb: enabled maxUnavailable minAvailable
  proxy.traefik.serviceAccount: annotations create name
  rbac: create enabled
  scheduling: corePods podPriority userPlaceholder userPods userScheduler
  scheduling.corePods: nodeAffinity tolerations
  scheduling.corePods.nodeAffinity: matchNodePurpose
  scheduling.podPriority: defaultPriority enabled globalDefault imagePullerPriority userPlaceholderPriority
  scheduling.userPlaceholder: annotations containerSecurityContext enabled extraPodSpec image labels replicas
    resources revisionHistoryLimit
  scheduling.userPlaceholder.image: name pullPolicy pullSecrets tag
  scheduling.userPods: nodeAffinity tolerations
  scheduling.userPods.nodeAffinity: matchNodePurpose
  scheduling.userScheduler: annotations containerSecurityContext enabled extraPodSpec image labels logLevel
    nodeSelector pdb pluginConfig plugins replicas resources revisionHistoryLimit serviceAccount tolerations
  scheduling.userScheduler.image: name pullPolicy pullSecrets tag
  scheduling.userScheduler.pdb: enabled maxUnavailable minAvailable
  scheduling.userScheduler.serviceAccount: annotations create name
  singleuser: allowPrivilegeEscalation cloudMetadata cmd cpu defaultUrl events extraAnnotations
    extraContainers extraEnv extraFiles extraLabels extraNodeAffinity extraPodAffinity extraPodAntiAffinity
    extraPodConfig extraResource extraTolerations fsGid image initContainers lifecycleHooks memory
    networkPolicy networkTools nodeSelector podNameTemplate profileList serviceAccountName startTimeout
    storage uid
  singleuser.cloudMetadata: blockWithIptables ip
  singleuser.cpu: guarantee limit
  singleuser.extraNodeAffinity: preferred required
  singleuser.extraPodAffinity: preferred required
  singleuser.extraPodAntiAffinity: preferred required
  singleuser.extraResource: guarantees limits
  singleuser.image: name pullPolicy pullSecrets tag
  singleuser.lifecycleHooks: postStart preStop
  singleuser.memory: guarantee limit
  singleuser.networkPolicy: allowedIngressPorts egress egressAllowRules enabled ingress
    interNamespaceAccessLabels
  singleuser.networkPolicy.egressAllowRules: cloudMetadataServer dnsPortsCloudMetadataServer
    dnsPortsKubeSystemNamespace dnsPortsPrivateIPs nonPrivateIPs privateIPs
  singleuser.networkTools: image resources
  singleuser.networkTools.image: name pullPolicy pullSecrets tag
  singleuser.storage: capacity dynamic extraLabels extraVolumeMounts extraVolumes homeMountPath static type
  singleuser.storage.dynamic: pvcNameTemplate storageAccessModes storageClass subPath volumeNameTemplate
  singleuser.storage.static: pvcName subPath
