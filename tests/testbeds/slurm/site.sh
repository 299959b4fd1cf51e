#!/bin/sh
# Runs Slurm and sshd until standard input closes. cluster.py starts it in new namespaces.
# usage: site.sh USR SCRATCH, with the settings in the environment
set -eu
[ $$ = 1 ] || { echo "This must be the first process of new PID and mount namespaces." >&2; exit 1; }
usr=$1 scratch=$2 here=$(dirname "$0")
umask 022
cd /

blank() {
    mount --no-mtab -t tmpfs -o "mode=$1" tmpfs "$2"
}

# These go over /usr and /etc, in this mount namespace only.
write_layers() {
    etc=/run/layers/etc
    mkdir -p $etc/munge $etc/slurm $etc/ssh
    cp -a "$usr" /run/layers/usr
    cat "$here/slurm.conf" "$scratch/extra.conf" >$etc/slurm/slurm.conf
    cat "$here/sshd_config" >$etc/ssh/sshd_config
    printf '%s\n' "root:x:0:0::/root:/bin/sh" "sshd:x:100:65534::/run/sshd:/bin/false" \
        "$ACCOUNT:x:$ACCOUNT_ID:$ACCOUNT_ID::$scratch/home:/bin/bash" >$etc/passwd
    printf '%s\n' root:x:0: nogroup:x:65534: "$ACCOUNT:x:$ACCOUNT_ID:" >$etc/group
    # No password matches, and the account is not locked.
    echo "$ACCOUNT:*:::::::" >$etc/shadow
    printf '%s: files\n' passwd group shadow hosts >$etc/nsswitch.conf
    printf '127.0.0.%s\n' "1 localhost" "10 login" "11 n1" "12 n2" "13 n3" "14 c1" >$etc/hosts
    echo "export PATH=/usr/slurm/bin:/usr/bin:/bin" >$etc/profile
    # Unless its File is a character device, a GPU is left out of CUDA_VISIBLE_DEVICES.
    ln -s /dev/null /run/gpu0
    ln -s /dev/zero /run/gpu1
    echo "NodeName=n[1-3] Name=gpu Type=a100 File=/run/gpu[0-1]" >$etc/slurm/gres.conf
    (umask 077 && head -c 128 /dev/urandom >$etc/munge/munge.key)
}

# Each of COVERED becomes an empty folder, in which only the KEPT trees reappear.
arrange_folders() {
    mkdir /run/empty
    echo "$KEPT" | while read -r tree; do
        mkdir -p "/run/kept$tree"
        case $(stat --format=%A "$tree") in
            *r?[xt]) mount --no-mtab --rbind "$tree" "/run/kept$tree" ;;
            # An overlay's root has the mode of its top layer.
            *) mount --no-mtab -t overlay -o "lowerdir=/run/empty:$tree" overlay "/run/kept$tree" ;;
        esac
    done
    mount --no-mtab --bind "$scratch/logs" /var/log
    echo "$COVERED" | while read -r folder; do
        blank "$(stat --format=%a "$folder")" "$folder"
        chmod a+rx "$folder"
    done
    echo "$KEPT" | while read -r tree; do
        mkdir -p "$tree"
        mount --no-mtab --rbind "/run/kept$tree" "$tree"
    done
}

blank 755 /run
write_layers
for name in usr etc; do
    mount --no-mtab -t overlay -o "lowerdir=/run/layers/$name:/$name" overlay /$name
done
arrange_folders
mkdir /run/munge /run/slurm /run/sshd
hostname login

ip link set lo up
# Slurm resolves no name on a machine that has only loopback.
ip link add ib0 type bridge
ip address add "$FABRIC_ADDRESS/24" dev ib0
ip link set ib0 up

ssh-keygen -q -t ed25519 -N "" -f /run/sshd_key
ssh-keygen -q -t ed25519 -N "" -f "$scratch/laptop/key"
cat "$scratch/laptop/key.pub" >/run/authorized_keys
echo "login $(cat /run/sshd_key.pub)" >"$scratch/laptop/known_hosts"
/usr/sbin/sshd -E /var/log/sshd.log

munged --log-file /run/munge/log --seed-file /run/munge/seed
slurmctld
# A slurmd that finds no controller waits a second before it tries again.
timeout 30 sh -c 'until ss -Hltn sport = 6817 | grep -q .; do sleep 0.02; done'
for node in n1 n2 n3 c1; do
    mkdir /run/slurm/$node
    unshare --uts sh -c "hostname $node && exec slurmd -N $node"
done
touch /var/log/started

# Meanwhile the shell reaps the namespace's orphans.
cat
