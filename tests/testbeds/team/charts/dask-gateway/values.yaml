gateway:
  prefix: /
  env: []
  annotations: {}
  extraConfig: {}
  auth:
    type: simple  # Or jupyterhub or custom.
    # Also apiToken, apiUrl and jupyterhubServiceName.
    jupyterhub: {apiTokenFromSecretName: hub, apiTokenFromSecretKey: hub.services.dask-gateway.apiToken}
    custom: {config: {}}  # Also class.
  backend:  # See files/api.py for the rest.
    image: {name: ghcr.io/dask/dask-gateway, tag: 2026.3.0}
controller:
  image: {name: ghcr.io/dask/dask-gateway-server, pullPolicy: IfNotPresent}
traefik:
  service: {type: LoadBalancer}
