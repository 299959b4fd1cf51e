# shellcheck shell=sh disable=SC2154
# Slurm, for tests/testbeds/login/site.sh.

write_system_files() {
    mkdir -p "$etc/munge" "$etc/slurm"
    cat "$scratch/slurm.conf" >"$etc/slurm/slurm.conf"
    printf '127.0.0.%s\n' "1 localhost" "10 login" "11 n1" "12 n2" "13 n3" "14 c1" >"$etc/hosts"
    echo "export PATH=/usr/slurm/bin:/usr/bin:/bin" >"$etc/profile"
    # Unless its File is a character device, a GPU is left out of CUDA_VISIBLE_DEVICES.
    ln -s /dev/null /run/gpu0
    ln -s /dev/zero /run/gpu1
    echo "NodeName=n[1-3] Name=gpu Type=a100 File=/run/gpu[0-1]" >"$etc/slurm/gres.conf"
    (umask 077 && head -c 128 /dev/urandom >"$etc/munge/munge.key")
}

start_system() {
    mkdir /run/munge /run/slurm
    munged --log-file /run/munge/log --seed-file /run/munge/seed
    slurmctld
    # A slurmd that finds no controller waits a second before it tries again.
    timeout 30 sh -c 'until ss -Hltn sport = 6817 | grep -q .; do sleep 0.02; done'
    for node in n1 n2 n3 c1; do
        mkdir /run/slurm/$node
        unshare --uts sh -c "hostname $node && exec slurmd -N $node"
    done
}
