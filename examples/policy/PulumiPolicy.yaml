description: Refuses world-open ports, unencrypted disks, key files and cloud clusters with no lifetime
version: 1.0.0
runtime:
  name: python
  options:
    # Of its own, since pulumi-policy needs an older protobuf than Google's libraries do.
    virtualenv: .venv
