#!/bin/bash
# The batch script: runs the user's setup, then one launcher on each node.
# usage: job.sh RUN_FOLDER GRES INTERFACE PYTHON_FOLDER    (the last three may be empty)
readonly daskup_run=$1 daskup_gres=$2 daskup_interface=$3 daskup_python_folder=$4
set --
daskup_started=$(date +%s)
daskup_srun=$(command -v srun)
# A site may have given the job less time than it asked for.
daskup_ends=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format='%l %e' | sed -n 's/^[0-9].* //p')
daskup_peer=$(scontrol show hostnames | sed -n 2p)

# NFS may show the folder a little before its files.
for _ in {1..90}; do
    [[ -e $daskup_run/command ]] && break
    ls "$daskup_run" >/dev/null
    sleep 1
done

# usage: daskup_failed STATUS FILE COMMAND
daskup_failed() {
    # Files that the setup reads in turn may fail without meaning it.
    [[ $1 != 0 && $2 == "$daskup_run"/setup/* ]] || return 0
    echo "Entry $((10#${2##*/})) of daskup:slurm.setup failed with status $1 on $SLURMD_NODENAME: $3" >&2
    exit 1
}

if [[ -d $daskup_run/setup ]]; then
    # shellcheck source=/dev/null
    type module &>/dev/null || ! grep -qrw -e module -e ml "$daskup_run/setup" || source /etc/profile
    # `conda activate` needs a shell function, which a batch script does not inherit.
    # shellcheck disable=SC2317,SC2329
    conda() {
        local hook
        unset -f conda
        hook=$("${CONDA_EXE:-conda}" shell.bash hook) && eval "$hook" && conda "$@"
    }
fi
PATH=${daskup_python_folder:+$daskup_python_folder:}$PATH
daskup_conda=${CONDA_PREFIX-}
trap 'daskup_failed $? "${BASH_SOURCE[0]}" "$BASH_COMMAND"' ERR
for daskup_entry in "$daskup_run"/setup/*; do
    [[ -e $daskup_entry ]] || continue
    # shellcheck source=/dev/null
    source "$daskup_entry"
    # The trap does not see a failure before an `&&`.
    daskup_failed $? "$daskup_entry" "$(<"$daskup_entry")"
done
trap - ERR
set +eu
# The setup may have read a profile that holds the passphrase.
unset "${!PULUMI_@}"
# conda puts an environment in the place of the last one, which may be behind daskup's.
if [[ ${CONDA_PREFIX-} != "$daskup_conda" && $(command -v python3) == "$daskup_python_folder/python3" ]]; then
    PATH=${CONDA_PREFIX:+$CONDA_PREFIX/bin:}$PATH
fi

if ! python3 -I -S -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "The job needs Python 3.11 or later as python3, and has '$(command -v python3)'." \
        "Activate an environment with Dask in daskup:slurm.setup." >&2
    exit 1
fi

# At SIGTERM srun kills its tasks at once. Most sites signal only this shell and those tasks, so it stays.
trap : TERM
# A launcher that fails ends the job; a node that is lost does not.
# Since Slurm 22.05, srun does not inherit the CPUs by itself.
"$daskup_srun" --export=ALL --mpi=none --cpu-bind=none --kill-on-bad-exit=1 --wait=30 --no-kill \
    --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
    ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} ${daskup_gres:+"--gres=$daskup_gres"} \
    "$(command -v python3)" "$daskup_run/launcher.zip" "$daskup_run" \
    --started-at="$daskup_started" --ends-at="$daskup_ends" \
    --gpus="${daskup_gres##*:}" --interface="$daskup_interface" --peer="${daskup_peer:-$SLURM_SUBMIT_HOST}"
