# shellcheck shell=sh disable=SC2154
# OpenPBS, for tests/testbeds/login/site.sh. PBS_TREE is a copy of what its `make install` put in /opt/pbs.

write_system_files() {
    cp -a "$PBS_TREE" /run/pbs
    chown -R 0:0 /run/pbs
    chmod 4755 /run/pbs/sbin/pbs_iff /run/pbs/sbin/pbs_rcp
    echo "postgres:x:101:101::/run/postgres:/bin/bash" >>"$etc/passwd"
    echo postgres:x:101: >>"$etc/group"
    printf '%s:*:::::::\n' root postgres >>"$etc/shadow"
    printf '%s\n' "127.0.0.1 localhost" "$FABRIC_ADDRESS login" 192.0.2.11\ n1 192.0.2.12\ n2 192.0.2.13\ n3 >"$etc/hosts"
    echo "export PATH=/opt/pbs/bin:/usr/bin:/bin" >"$etc/profile"
    printf 'PBS_%s\n' EXEC=/opt/pbs HOME=/run/spool SERVER=login START_SERVER=1 START_SCHED=1 START_COMM=1 \
        START_MOM=0 CORE_LIMIT=0 >"$etc/pbs.conf"
}

start_system() {
    # What the user needs may lie in /opt too, so PBS comes as a layer.
    mkdir -p /run/layers/opt/pbs /run/spool
    mount --no-mtab -t overlay -o lowerdir=/run/layers/opt:/opt overlay /opt
    mount --no-mtab --bind /run/pbs /opt/pbs
    install -d -o postgres /run/postgres /run/postgresql
    export PATH="/opt/pbs/bin:/opt/pbs/sbin:$PATH"
    /opt/pbs/libexec/pbs_init.d start
    # Without flatuid or hosts.equiv, PBS refuses a job that a compute node submits.
    qmgr -c "set server scheduler_iteration = 2, flatuid = True"
    qmgr -c "create resource ngpus type=long, flag=nh"
    qmgr -c "create resource gpu_model type=string, flag=h"
    sed -i 's/^resources: "/&ngpus, gpu_model, /' /run/spool/sched_priv/sched_config
    pkill -HUP pbs_sched
    qmgr -c "create queue short queue_type=e, enabled=true, started=true, resources_max.walltime=00:30:00"
    qmgr -c "create queue door queue_type=r, enabled=true, started=true, route_destinations=short"
    for number in 1 2 3; do
        node=n$number
        add_network $node 192.0.2.1$number
        mkdir /run/$node
        (cd /run/spool && cp -a aux checkpoint mom_logs mom_priv spool undelivered pbs_environment /run/$node)
        ip netns exec $node unshare --uts sh -c "hostname $node && mount --no-mtab --bind /run/$node /run/spool && pbs_mom"
        qmgr -c "create node $node resources_available.ncpus=8, resources_available.mem=16000mb"
        qmgr -c "set node $node resources_available.ngpus=2, resources_available.gpu_model=a100"
    done
}
