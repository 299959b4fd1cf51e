# Three DGX nodes of eight GPUs, with NVLink inside each and InfiniBand between them, run from a laptop.
config:
  daskup:target: slurm
  daskup:workers: 24
  daskup:maxLifetime: 8h
  daskup:startTimeout: 2h
  daskup:slurm:
    host: dgx-login
    partition: dgx
    account: analytics
    gpusPerNode: 8
    exclusive: true
    interface: ib0
    directory: /lustre/analytics/daskup
    setup:
      - module load miniforge
      - conda activate rapids-26.10
    directives:
      - --mail-type=BEGIN
  daskup:transport: ucx
  # UCX has no authentication: anyone on the site's network could run code as you while the job runs.
  daskup:allowUnauthenticatedUcx: true
  daskup:workerOptions:
    rmmPoolSize: 0.8
    enableNvlink: true
    enableInfiniband: true
    enableTcpOverUcx: true
