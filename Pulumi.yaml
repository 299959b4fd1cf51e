name: daskup
description: A GPU Dask cluster
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: .venv
