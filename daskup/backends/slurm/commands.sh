# shellcheck shell=bash
# Slurm's commands, on the login node.

# These would put the job where it cannot be found, or hand it what another job was given.
for name in $(compgen -e); do
    case $name in
        SLURM_CONF* | SLURM_JWT) ;;
        SLURM_* | SLURMD_* | SQUEUE_* | SINFO_* | SCANCEL_* | SCONTROL_* | SRUN_OUTPUT | SRUN_ERROR) unset "$name" ;;
        SBATCH_CLUSTERS | SBATCH_WAIT | SBATCH_ARRAY_INX | SBATCH_ERROR | CUDA_VISIBLE_DEVICES) unset "$name" ;;
    esac
done

daskup_slurm() { SLURM_TIME_FORMAT=%s daskup_program "$@"; }

daskup_our_jobs() {
    daskup_slurm squeue --noheader --all --states=all --user="$(id -u)" --name="$1" --format='%i|%T|%S|%e|%D|%r'
}

daskup_site_name() { daskup_slurm scontrol show config | sed -n 's/^ClusterName *= *//p'; }
