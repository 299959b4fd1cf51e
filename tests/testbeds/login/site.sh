#!/bin/sh
# Runs a login node until standard input closes. site.py starts it in new namespaces.
# usage: site.sh USR SCRATCH SYSTEM, with the settings in the environment
# SYSTEM is a script that defines write_system_files and start_system.
set -eu
[ $$ = 1 ] || { echo "This must be the first process of new PID and mount namespaces." >&2; exit 1; }
usr=$1 scratch=$2 here=$(dirname "$0")
# shellcheck source=/dev/null
. "$3"
umask 022
cd /

blank() {
    mount --no-mtab -t tmpfs -o "mode=$1" tmpfs "$2"
}

# These go over /usr and /etc, in this mount namespace only.
write_layers() {
    etc=/run/layers/etc
    mkdir -p $etc/ssh
    cp -a "$usr" /run/layers/usr
    cat "$here/sshd_config" >$etc/ssh/sshd_config
    printf '%s\n' "root:x:0:0::/root:/bin/sh" "sshd:x:100:65534::/run/sshd:/bin/false" \
        "$ACCOUNT:x:$ACCOUNT_ID:$ACCOUNT_ID::$scratch/home:/bin/bash" >$etc/passwd
    printf '%s\n' root:x:0: nogroup:x:65534: "$ACCOUNT:x:$ACCOUNT_ID:" >$etc/group
    # No password matches, and the account is not locked.
    echo "$ACCOUNT:*:::::::" >$etc/shadow
    printf '%s: files\n' passwd group shadow hosts >$etc/nsswitch.conf
    write_system_files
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

# usage: add_network NAME ADDRESS
add_network() {
    ip netns add "$1"
    ip link add "$1" type veth peer name eth0 netns "$1"
    ip link set "$1" master ib0 up
    ip -netns "$1" address add "$2/24" dev eth0
    ip -netns "$1" link set eth0 up
    ip -netns "$1" link set lo up
}

blank 755 /run
write_layers
for name in usr etc; do
    mount --no-mtab -t overlay -o "lowerdir=/run/layers/$name:/$name" overlay /$name
done
arrange_folders
mkdir /run/sshd
hostname login

ip link set lo up
# It joins the nodes that have a network of their own. Slurm resolves no name on a machine that has only loopback.
ip link add ib0 type bridge
ip address add "$FABRIC_ADDRESS/24" dev ib0
ip link set ib0 up

ssh-keygen -q -t ed25519 -N "" -f /run/sshd_key
ssh-keygen -q -t ed25519 -N "" -f "$scratch/laptop/key"
cat "$scratch/laptop/key.pub" >/run/authorized_keys
echo "login $(cat /run/sshd_key.pub)" >"$scratch/laptop/known_hosts"
/usr/sbin/sshd -E /var/log/sshd.log

start_system
touch /var/log/started

# Meanwhile the shell reaps the namespace's orphans.
cat
