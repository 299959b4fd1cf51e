#!/bin/bash
# Fills a private environment. Several stacks may ask for the same one at once.
# usage: install.sh WORK_FOLDER ENVIRONMENT PYTHON REQUIREMENT...
set -euo pipefail
work=$1 environment=$2 python=$3
shift 3
# The index may have a password, so it comes in a file.
[[ ! -s $work/index ]] || export "PIP_INDEX_URL=$(<"$work/index")"
rm -f "$work/index"
mkdir -p "${environment%/*}"
exec 9>"$environment.lock"
flock 9
[[ ! -e $environment/ready ]] || exit 0
# Many systems leave out the part of Python that brings pip, and only root could add it.
"$python" -m venv --clear --without-pip "$environment"
# The downloads may not fit in /tmp.
mkdir -p "$work/downloads"
trap 'rm -rf "$work/downloads"' EXIT
TMPDIR=$work/downloads "$environment/bin/python" -I -u "$work/pip.zip/pip" install --no-input --progress-bar=off --no-cache-dir "$@"
echo yes >"$environment/ready"
