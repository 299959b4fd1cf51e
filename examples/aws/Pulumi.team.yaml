# Twelve T4s on three instances. Copy this beside a project's Pulumi.yaml, and run `daskup up --stack team`.
config:
  aws:region: us-east-1
  daskup:target: aws
  daskup:workers: 12
  daskup:idleTimeout: 20m
  daskup:maxLifetime: 8h
  daskup:packages: [xgboost]
  daskup:aws:
    instanceType: g4dn.12xlarge
    spot: true
    allowedCidrs: [203.0.113.0/24]
    buckets:
      - my-data
      - {name: my-results, writable: true}
    tags:
      team: analytics
