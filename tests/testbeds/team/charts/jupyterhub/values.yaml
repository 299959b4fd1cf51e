hub:
  config: {JupyterHub: {authenticator_class: dummy, admin_access: true}}
  extraConfig: {}
  services: {}
  loadRoles: {}
  db: {pvc: {storage: 1Gi}}  # Also storageClassName.
proxy:
  service: {type: LoadBalancer}
cull: {enabled: true, timeout: 3600, every: 600, maxAge: 0, concurrency: 10,
       users: false, adminUsers: true, removeNamedServers: false}
singleuser:  # See files/hub.py for the rest.
  image: {name: quay.io/jupyterhub/k8s-singleuser-sample, tag: 4.4.0}
  cmd: jupyterhub-singleuser
  uid: 1000
  fsGid: 100
  startTimeout: 300
  memory: {guarantee: 1G}
  extraLabels: {hub.jupyter.org/network-access-hub: "true"}
  storage: {capacity: 10Gi, homeMountPath: /home/jovyan}
