# One image for notebooks, schedulers and workers, so that their versions match and nothing is installed at start.
ARG BASE=rapidsai/base:26.10-cuda12-py3.13
FROM ${BASE}

# Add your own packages here.
RUN python -m pip install --no-cache-dir \
    "dask-gateway==2026.3.0" \
    "gcsfs==2026.12.*" \
    "jupyter-server-proxy==4.*" \
    "jupyterhub==5.5.0" \
    "jupyterlab==4.*"
