# shellcheck shell=bash
# PBS's commands, on the login node.

# These would hand the job what another job was given.
unset CUDA_VISIBLE_DEVICES NCPUS "${!PBS_O_@}" "${!PBS_JOB@}" "${!PBS_NODE@}"

# Many sites keep no history, so this lists only jobs that have not finished.
daskup_our_jobs() {
    local ids errors
    ids=$(daskup_program qselect -N "$1" -u "$(id -un)")
    [[ $ids ]] || return 0
    # One may finish between the two commands. qstat's JSON can be broken by what a job's variables hold.
    # shellcheck disable=SC2086
    { errors=$(qstat -f -w $ids 2>&1 >&3); } 3>&1 || ! grep -v -e 'Unknown Job Id' -e 'Job has finished' <<<"$errors" >&2
}

daskup_site_name() { daskup_program qstat -B -f -w | sed -n 's/^Server: *//p'; }
