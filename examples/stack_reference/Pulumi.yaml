name: report
description: Runs a job on the cluster of another stack
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: .venv  # It needs daskup, with the extra of the cluster's target.
