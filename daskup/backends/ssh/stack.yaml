config:
  daskup:target: ssh

  daskup:ssh:
    hosts: [gpu1]             # as you would give them to `ssh`; the first is the head
    # setup:                  # gives the hosts a python3 with Dask and RAPIDS; by default daskup installs one
    #   - conda activate rapids-26.10

  # One for each GPU. By default, all that the hosts have.
  # daskup:workers: 2

  # The cluster frees its GPUs by itself, and `up` starts it again. A rented machine goes on billing.
  # daskup:idleTimeout: 30m
  # daskup:maxLifetime: 12h
