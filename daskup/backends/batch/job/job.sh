#!/bin/bash
# The batch script: runs the user's setup, then one launcher on each node.
# usage: job.sh RUN_FOLDER ROLE [STARTED_AT]    The role is first or further, or one of the batch system's own.
# shellcheck source=/dev/null disable=SC2034,SC2154
readonly daskup_run=$1 daskup_role=$2 daskup_started=${3:-$(date +%s)}
set --

# NFS may show the folder a little before its files.
for _ in {1..90}; do
    [[ -e $daskup_run/command ]] && break
    ls "$daskup_run" >/dev/null
    sleep 1
done

source "$daskup_run/settings.sh"
# It sets daskup_node, daskup_ends and daskup_peer, and defines daskup_start_nodes.
source "$daskup_run/system.sh"
source "$daskup_run/setup.sh"

daskup_start_nodes "$(command -v python3)" "$daskup_run/launcher.zip" "$daskup_run" \
    --system="$daskup_section" --role="$daskup_role" --started-at="$daskup_started" --ends-at="$daskup_ends" \
    --gpus="$daskup_gpus" --interface="$daskup_interface" --peer="$daskup_peer"
