#!/bin/bash
# Installs NVIDIA's driver on a node with Container-Optimized OS.
# usage: install-driver.sh latest|default
set -eu
if grep -q '^nvidia ' /proc/modules; then
    echo "This node has its driver already. A new node gets the version that is set now."
else
    /cos-gpu-installer install --version="$1"
fi
# The latest driver leaves this folder to root alone.
chmod 755 "$ROOT_MOUNT_DIR$NVIDIA_INSTALL_DIR_HOST"
