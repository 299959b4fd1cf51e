config:
  daskup:target: kubernetes

  # One pod and one GPU each. The first also runs the scheduler.
  # daskup:workers: 4

  # The cluster scales itself to zero, and `up` starts it again.
  # daskup:idleTimeout: 30m
  # daskup:maxLifetime: 12h

  # Installed when a pod starts.
  # daskup:packages: [xgboost]

  # daskup:kubernetes:
  #   context: my-cluster    # by default, kubectl's current one
  #   namespace: data-team   # by default, a new one
  #   nodeSelector: {example.com/pool: gpu}
  #   resources: {requests: {cpu: 4}, limits: {memory: 32Gi}}

  # A notebook and GPU workers for each person. With workers: 0 there is no standing cluster.
  # daskup:gateway: {enabled: true}
  # daskup:jupyterhub: {enabled: true, users: [ada, grace]}
