"""What runs on any Kubernetes, as plain manifests and the program in the pods."""
