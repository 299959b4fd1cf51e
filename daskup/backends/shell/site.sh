# shellcheck shell=bash
# What daskup does on a login node or a host. One bash reads this and then a line for each call, so one login serves all.

# Whatever the login scripts have set.
set +euCfx +o pipefail

# The nodes inherit this environment. Pulumi's variables hold the passphrase, and the rest would override settings.
unset "${!PULUMI_@}" "${!DASK_@}" "${!DASKUP_@}" "${!CUDF_SPILL@}"
USERS_UMASK=$(umask)

# usage: daskup_call MARKER FUNCTION [ARGUMENT...]; prints the marker, output, status and errors on one line.
daskup_call() {
    local marker=$1 errors status
    shift
    printf '\n%s ' "$marker"
    { errors=$({ (set -e; umask 077; "daskup_$1" "${@:2}") </dev/null | base64 | tr -d '\n' >&3; exit "${PIPESTATUS[0]}"; } 2>&1); } 3>&1
    status=$?
    printf ' %s %s\n' "$status" "$(printf %s "$errors" | base64 | tr -d '\n')"
}

# A job's own files get the user's usual mode.
daskup_program() {
    command -v "$1" >/dev/null || return 127
    umask "$USERS_UMASK"
    "$@"
}

daskup_variable() { printf %s "${!1}"; }

daskup_make_folder() {
    local folder=$1
    [[ $folder != \~/* ]] || folder=$HOME/${folder#\~/}
    (umask "$USERS_UMASK" && mkdir -p "${folder%/*}/") # Colleagues may use it too.
    mkdir -p "$folder/jobs"
    chmod 700 "$folder"
    printf %s "$folder"
}

daskup_has_folder() { test -d "$1"; }

# A node that is still closing its files can make the first try fail on NFS.
daskup_remove_folder() { rm -rf "$1" || { sleep 5 && rm -rf "$1"; }; }

daskup_remove_all_but_jobs() {
    local each
    for each in "$1"/* "$1"/jobs/.contents; do
        [[ $each == "$1/jobs" ]] || daskup_remove_folder "$each"
    done
}

# usage: write FILE BASE64 [FILE BASE64]...
daskup_write() {
    while (($#)); do
        mkdir -p "${1%/*}"
        printf %s "$2" | base64 -d >"$1.new"
        mv -f "$1.new" "$1"
        shift 2
    done
}

# usage: each_file sizes|ends FOLDER PATTERN...; prints each file's name and its size or its end, after NULs.
daskup_each_file() {
    local what=$1 pattern file
    cd -P "$2" 2>/dev/null || return 0
    ls >/dev/null # NFS may remember that a file was missing.
    for pattern in "${@:3}"; do
        for file in $pattern; do
            [[ -f $file ]] || continue
            printf '%s\0' "$file"
            if [[ $what == sizes ]]; then wc -c <"$file"; else tail -c 65536 "$file" | tr -d '\0'; fi || true
            printf '\0'
        done
    done
}

# usage: sizes FOLDER [OPTION OF FIND]...; prints each file's name and size, each before a NUL.
daskup_sizes() {
    [[ -e $1 ]] || return 0
    cd -P "$1"
    find . "${@:2}" -ignore_readdir_race -type f -printf '%P\0%s\0' -o \
        -xtype f -printf '%P\0' -exec stat -L --printf '%s\0' {} \;
}

daskup_read() { dd if="$1" iflag=skip_bytes,count_bytes skip="$2" count="$3" bs=1M status=none; }

# usage: read_starts FOLDER SEPARATOR LENGTH NAME...; prints the start of each file, and the separator after it.
# One process reads them all, since there may be thousands.
daskup_read_starts() {
    local name files=()
    separator=$(mktemp)
    trap 'rm -f "$separator"' EXIT
    printf %s "$2" >"$separator"
    for name in "${@:4}"; do files+=("$1/$name" "$separator"); done
    head -q -c "$3" -- "${files[@]}"
}
