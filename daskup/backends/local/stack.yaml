config:
  # A cluster on this machine. Every other setting is optional.
  daskup:target: local

  # auto uses the GPUs if there are any, required fails without one, none runs on CPU.
  # daskup:gpu: auto

  # By default one for each GPU, or two on CPU.
  # daskup:workers: 2

  # A local cluster runs until it is destroyed, unless you set these.
  # daskup:idleTimeout: 30m
  # daskup:maxLifetime: 12h

  # Dask-CUDA's options. By default: the async allocator, and cuDF spilling.
  # daskup:workerOptions:
  #   rmmPoolSize: 0.8

  # For scheduler, workers and scripts.
  # daskup:env:
  #   TZ: UTC
