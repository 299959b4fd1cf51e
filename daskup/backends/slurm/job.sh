# shellcheck shell=bash disable=SC2034,SC2154
# Slurm's part of the batch script.
daskup_node=$SLURMD_NODENAME
daskup_srun=$(command -v srun)
# A site may have given the job less time than it asked for.
daskup_ends=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format='%l %e' | sed -n 's/^[0-9].* //p')
daskup_peer=$(scontrol show hostnames | sed -n 2p)
: "${daskup_peer:=$SLURM_SUBMIT_HOST}"

daskup_start_nodes() {
    # At SIGTERM srun kills its tasks at once. Most sites signal only this shell and those tasks, so it stays.
    trap : TERM
    # A launcher that fails ends the job; a node that is lost does not.
    # Since Slurm 22.05, srun does not inherit the CPUs by itself.
    "$daskup_srun" --export=ALL --mpi=none --cpu-bind=none --kill-on-bad-exit=1 --wait=30 --no-kill \
        --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
        ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} ${daskup_gres:+"--gres=$daskup_gres"} "$@"
}
