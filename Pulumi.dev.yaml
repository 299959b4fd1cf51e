config:
  daskup:target: local
