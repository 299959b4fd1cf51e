#!/bin/bash
# The test phase, on a new instance booted from the image. Nothing may be pulled or downloaded.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=/dev/null
source ./settings.env

options=(--rm --interactive --pull never --network none)
if [[ $ENGINE == cudf ]]; then
    nvidia-smi
    options+=(--gpus all)
fi
docker run "${options[@]}" "$BAKED_IMAGE" python - "$ENGINE" <check_answer.py
