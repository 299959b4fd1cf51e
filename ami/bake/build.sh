#!/bin/bash
# The build phase. The files that it needs lie beside it.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=/dev/null
source ./settings.env

# An upgrade moves the driver's libraries under the loaded module, which breaks NVML.
systemctl mask --now unattended-upgrades.service apt-daily.timer apt-daily-upgrade.timer

# Every node boots with the AWS CLI, so a base without it must fail here.
aws --version
# The image's user is not root.
chmod 644 requirements.txt
docker image inspect "$SOURCE_IMAGE" >/dev/null 2>&1 || bash ./pull-image.sh "$SOURCE_IMAGE"
docker build --network host --build-arg SOURCE_IMAGE="$SOURCE_IMAGE" --tag "$BAKED_IMAGE" .
