# Gateway's own pods and all of its clusters' carry one label.
gateway-policy:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    name: ${name}
  spec:
    podSelector:
      matchLabels: ${gateway_labels}
    policyTypes: [Ingress]
    ingress:
      - from:
          - podSelector:
              matchLabels: ${gateway_labels}

traefik-policy:
  apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    name: ${name}
  spec:
    podSelector:
      matchLabels: ${traefik_labels}
    policyTypes: [Ingress]
    ingress:
      - from:
          - podSelector: {}
        ports:
          - protocol: TCP
            port: ${traefik_port}

# On GKE. Its disks outlast their claims and the cluster.
home-class:
  apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    name: ${name}
  provisioner: pd.csi.storage.gke.io
  parameters:
    type: pd-balanced
  reclaimPolicy: Retain
  volumeBindingMode: WaitForFirstConsumer
  allowVolumeExpansion: true

kept-volume:
  apiVersion: v1
  kind: PersistentVolume
  metadata:
    name: ${disk}
    annotations:
      # The driver deletes only what is marked as its own, which `deleteHomes` needs.
      pv.kubernetes.io/provisioned-by: pd.csi.storage.gke.io
      pulumi.com/skipAwait: "true"
  spec:
    storageClassName: ${home_class}
    persistentVolumeReclaimPolicy: Retain
    accessModes: [ReadWriteOnce]
    capacity:
      storage: ${size}
    claimRef:
      namespace: ${namespace}
      name: ${claim}
    csi:
      driver: pd.csi.storage.gke.io
      volumeHandle: ${handle}
      fsType: ext4

kept-claim:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: ${claim}
    labels: ${home_labels}
    annotations:
      pulumi.com/skipAwait: "true"
  spec:
    storageClassName: ${home_class}
    volumeName: ${disk}
    accessModes: [ReadWriteOnce]
    resources:
      requests:
        storage: ${size}
