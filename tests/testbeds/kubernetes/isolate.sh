#!/bin/sh
# Runs node.sh until standard input closes, as a "root" that is an unprivileged user of the host.
# So the kubelet cannot change the host's sysctls, cgroups or files. cluster.py starts it in new namespaces.
set -eu
[ $$ = 1 ] || { echo "This must be the first process of new PID and mount namespaces." >&2; exit 1; }
tools=$1 image=$2 shared=$3
first_uid=200000
umask 022

# That user may be unable to reach the checkout and the scratch folder by their own paths.
chown $first_uid:$first_uid "$shared"
mount --no-mtab -t tmpfs -o mode=755,uid=$first_uid,gid=$first_uid tmpfs /run
mkdir /run/tools /run/shared
touch /run/image.tar
mount --no-mtab -o bind,ro "$tools" /run/tools
mount --no-mtab -o bind,ro "$image" /run/image.tar
mount --no-mtab --bind "$shared" /run/shared
install -m 644 "$(dirname "$0")/node.sh" /run/node.sh
for cgroup in $(findmnt -rn -t cgroup,cgroup2 -o TARGET); do
    mount --no-mtab -o remount,bind,ro "$cgroup"
done
cd /

unshare --user --net sleep infinity &
holder=$!
until [ "$(readlink /proc/$holder/ns/net)" != "$(readlink /proc/1/ns/net)" ]; do
    sleep 0.01
done
echo "0 $first_uid 65536" >/proc/$holder/uid_map
echo "0 $first_uid 65536" >/proc/$holder/gid_map
# The tests get a route to the far end of this link, and none to pods or Services.
ip link add "$LINK" type veth peer name uplink netns $holder
ip address add "$HOST_ADDRESS/30" dev "$LINK"
ip link set "$LINK" up

# When the node ends, so does the wait for standard input.
exec 3<&0
cat <&3 &
waiting=$!
{
    nsenter --target $holder --user --net \
        unshare --mount --uts --ipc --pid --fork --mount-proc sh /run/node.sh 3<&- || true
    kill $waiting
} &
wait $waiting
