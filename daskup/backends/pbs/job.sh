# shellcheck shell=bash disable=SC2034,SC2154
# PBS's part of the batch script. pbsdsh passes no environment on, so each node runs the script for itself.
daskup_node=$(hostname -s)
daskup_peer=$(sed -n 2p "$daskup_run/nodes-$PBS_JOBID" 2>/dev/null)
: "${daskup_peer:=$PBS_O_HOST}"
daskup_ends=

# PBS would hold the output back until the job has ended.
case $daskup_role in
    further) exec >>"$daskup_run/further-${PBS_JOBID%%.*}.out" 2>&1 ;;
    *) exec >>"$daskup_run/pbs.out" 2>&1 ;;
esac
daskup_bin=$(sed -n 's|^PBS_EXEC=\(.*\)|\1/bin|p' "${PBS_CONF_FILE:-/etc/pbs.conf}")
PATH=$PATH:$daskup_bin
# The login shell has read the profile.
unset "${!DASK_@}" "${!CUDF_SPILL@}"
export DASKUP_NODE_CPUS=$daskup_cpus DASKUP_NODE_MEBIBYTES=$daskup_mebibytes

if [[ $daskup_role == first ]]; then
    cp "$PBS_NODEFILE" "$daskup_run/nodes-$PBS_JOBID"
    trap 'echo "PBS has told the job to end."' TERM
    pbsdsh -- /bin/bash -l "$daskup_run/job.sh" "$daskup_run" node "$daskup_started" &
    # pbsdsh waits for all. But a node that fails ends the job, and the others have little time after the head.
    daskup_patience=30
    while kill -0 $! 2>/dev/null && ls "$daskup_run" >/dev/null && [[ ! -e $daskup_run/node-failed ]]; do
        [[ ! -e $daskup_run/head-ended ]] || ((--daskup_patience)) || break
        sleep 1
    done
    exit
fi

if [[ $daskup_role == node ]]; then
    trap '(($?)) && touch "$daskup_run/node-failed"; ((PBS_NODENUM)) || touch "$daskup_run/head-ended"' EXIT
fi
if [[ $daskup_role == node && $PBS_NODENUM == 0 ]]; then
    # A site may have given the job less time than it asked for.
    daskup_ends=$(qstat -f -w "$PBS_JOBID" | awk -F '[=:]' -v began="$daskup_started" \
        '/Resource_List.walltime/ { printf "%d", began + $2 * 3600 + $3 * 60 + $4 }')
fi

daskup_start_nodes() {
    # The launcher hears of the end by itself, and needs its time.
    trap : TERM
    "$@"
}
