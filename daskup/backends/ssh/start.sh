#!/bin/bash
# Runs the user's setup, and then Python in place of this shell.
# usage: start.sh FOLDER ARGUMENT...
# shellcheck source=/dev/null disable=SC2034
readonly daskup_run=$1 daskup_arguments=("${@:2}")
set --
source "$daskup_run/settings.sh"
source "$daskup_run/setup.sh" >&2
exec python3 "${daskup_arguments[@]}"
