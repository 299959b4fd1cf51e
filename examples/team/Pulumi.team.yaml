# A hub where each person asks Gateway for GPU workers of their own. See docs/hub.md.
config:
  gcp:project: my-project
  gcp:zone: us-central1-a
  daskup:target: gke
  # No standing cluster, so no GPU bills while nobody works.
  daskup:workers: 0
  # For notebooks, schedulers and workers together.
  daskup:maxGpus: 12
  daskup:gke:
    gpuType: nvidia-l4
    machineType: g2-standard-8
  daskup:gateway:
    enabled: true
    maxWorkers: 4
    idleTimeout: 20m
    sizes:
      small: {cpu: 2, memory: 12Gi}
  daskup:jupyterhub:
    enabled: true
    users: [ada, grace]
    admins: [ada]
    homeSize: 20GiB
