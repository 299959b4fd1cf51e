#!/bin/bash
# Pulls a container image, signing in first if it is in a private ECR registry.
# usage: pull-image.sh IMAGE
set -euo pipefail
image=$1
registry=${image%%/*}
if [[ $registry =~ ^[0-9]{12}\.dkr\.ecr\.([a-z0-9-]+)\.amazonaws\.com(\.cn)?$ ]]; then
    # A throw-away config, so that the token stays out of the AMI.
    DOCKER_CONFIG=$(mktemp -d)
    export DOCKER_CONFIG
    trap 'rm -rf "$DOCKER_CONFIG"' EXIT
    aws ecr get-login-password --region "${BASH_REMATCH[1]}" | docker login --username AWS --password-stdin "$registry"
fi
docker pull --quiet "$image"
