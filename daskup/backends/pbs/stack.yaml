config:
  daskup:target: pbs

  # One for each GPU, over as many nodes as that takes. By default, one node's worth.
  # daskup:workers: 8

  # The job ends by itself, and `up` submits a new one. maxLifetime is also its walltime.
  # daskup:idleTimeout: 30m
  # daskup:maxLifetime: 12h

  # daskup:pbs:
  #   queue: gpu              # by default, the site's
  #   account: my-project
  #   host: me@login.example.org   # from a laptop; on the login node, leave it out
  #   setup:                  # gives the nodes a python3 with Dask and RAPIDS; by default, daskup's own
  #     - module load miniforge
  #     - conda activate rapids-26.10
