#!/bin/sh
# Runs a command on the login node, with the caller's folder and environment.
# usage: enter.sh PID USER HOME COMMAND...
set -eu
pid=$1 user=$2 home=$3
shift 3
exec nsenter --target "$pid" --mount --uts --ipc --net --pid \
    setpriv --reuid "$user" --regid "$user" --init-groups \
    env --chdir="$(pwd -P)" --unset=TMPDIR HOME="$home" USER="$user" LOGNAME="$user" SHELL=/bin/bash \
    PATH="/usr/slurm/bin:/opt/pbs/bin:$PATH" "$@"
