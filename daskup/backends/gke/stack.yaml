config:
  # Credentials are those of Pulumi's Google provider. Set GOOGLE_PROJECT, or name the project here.
  # gcp:project: my-project
  gcp:zone: us-central1-a
  daskup:target: gke

  # One for each GPU; the number of nodes follows.
  # daskup:workers: 4

  # The pods stop themselves and the GPU nodes go. `up` starts them again.
  # daskup:idleTimeout: 30m
  # daskup:maxLifetime: 12h

  # daskup:gke:
  #   gpuType: nvidia-l4   # by default two T4s a node, whose support ends on 2027-08-01
  #   bucket: my-data      # by default a new one, which destroy keeps
  #   spot: true

  # A notebook and GPU workers for each person. With workers: 0 there is no standing cluster.
  # daskup:gateway: {enabled: true}
  # daskup:jupyterhub: {enabled: true, users: [ada, grace]}
