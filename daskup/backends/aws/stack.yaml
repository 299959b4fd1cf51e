config:
  # Credentials are those of Pulumi's AWS provider: aws:profile, aws:assumeRoles or the environment.
  aws:region: us-east-1
  daskup:target: aws

  # One for each GPU; the number of instances follows. 0 only bakes the AMI.
  # daskup:workers: 4

  # The cluster stops itself, and `up` starts it again.
  # daskup:idleTimeout: 30m
  # daskup:maxLifetime: 12h

  # Baked into the AMI.
  # daskup:packages: [xgboost]

  daskup:aws:
    instanceType: g4dn.xlarge
    # With no range, no port is open, and clients use an SSM tunnel (session-manager-plugin).
    # allowedCidrs: [203.0.113.7/32]
    # buckets: [my-data, {name: my-results, writable: true}]
    # spot: true
