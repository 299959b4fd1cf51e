config:
  daskup:target: abacus
