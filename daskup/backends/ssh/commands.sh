# shellcheck shell=bash
# What daskup does on a host, beside ../shell/site.sh.

# usage: detach FOLDER NAME LOG COMMAND...; it outlives this login, and its id goes to FOLDER/NAME.pid.
daskup_detach() {
    local folder=$1 name=$2 log=$3
    shift 3
    mkdir -p "${log%/*}"
    : >"$log"
    cd "$folder" || return
    (umask "$USERS_UMASK" && exec setsid env -u SSH_AUTH_SOCK "$@" </dev/null >>"$log" 2>&1 3>&-) &
    echo $! >"$name.pid"
}

# After a restart another process may have the id, so its command line must name the folder.
daskup_pid_of() {
    local pid
    pid=$(cat "$1/$2.pid" 2>/dev/null) || return 0
    ! grep -qsaF -- "$1" "/proc/$pid/cmdline" || echo "$pid"
}

daskup_ask_to_end() {
    local pid
    pid=$(daskup_pid_of "$1" launcher)
    [[ ! $pid ]] || kill "$pid" 2>/dev/null || true
}

daskup_processes_of() {
    daskup_pid_of "$1" launcher
    # A further node on the same machine has a folder inside this one.
    { grep -slzaxF -- "DASKUP_NODE_FOLDER=$1" /proc/[0-9]*/environ
      grep -slzaF -- "DASKUP_NODE_FOLDER=$1/" /proc/[0-9]*/environ; } | cut -d/ -f3 || true
}

# It leads a process group, with pip in it.
daskup_end_installation() {
    local pid
    pid=$(daskup_pid_of "$1" install)
    [[ ! $pid ]] || daskup_kill -- "-$pid"
}

daskup_kill() { kill -KILL "$@" 2>/dev/null || true; }

daskup_clear_run() {
    rm -rf "$1"/{state.json,stop-reason.json,ports.json,template-in-use,scratch,setup,logs}
}

daskup_temporary_folder() { mktemp -d; }

# usage: probe FOLDER ARGUMENT...; runs FOLDER/probe.py, after the user's setup if FOLDER has one.
daskup_probe() {
    if [[ -d $1/setup ]]; then
        bash "$1/start.sh" "$1" "$1/probe.py" "${@:2}"
        return
    fi
    # Only python3 could serve as it is, so the packages of the others do not count.
    local python
    for python in python3 python3.{14..11}" -S"; do
        if $python -c 'import importlib.metadata' 2>/dev/null; then
            $python "$1/probe.py" "${@:2}"
            return
        fi
    done
    return 127
}
