# Eight L4s, seven of them spot, on a bucket that exists.
config:
  gcp:project: my-project
  gcp:zone: us-central1-a
  daskup:target: gke
  daskup:workers: 8
  daskup:packages: [xgboost]
  daskup:gke:
    gpuType: nvidia-l4
    machineType: g2-standard-8
    spot: true
    bucket: my-data
    labels:
      team: data
