#!/bin/sh
# Runs a control plane and one node. isolate.sh starts it in new namespaces, with a /run of its own.
set -eu
[ $$ = 1 ] || { echo "This must be the first process of new PID and mount namespaces." >&2; exit 1; }
debian=/run/tools/debian
libraries=$(echo $debian/usr/lib/*-linux-gnu)
export PATH="/run/tools/conda/bin:$debian/usr/sbin:$debian/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin"
export LD_LIBRARY_PATH="$libraries" XTABLES_LIBDIR="$libraries/xtables"
export HOME=/run/node TMPDIR=/run/node KUBECONFIG=/run/node/kubeconfig
node_ip=10.88.0.1 pods=10.88.0.0/24 services=10.96.0.0/24
mkdir $HOME
cd $HOME

daemon() {
    "$@" >"/run/shared/$1.log" 2>&1 &
}

retry() {
    until "$@" >/dev/null 2>&1; do
        sleep 0.1
    done
}

cover_host_paths() {
    hostname node1
    mount -t tmpfs -o mode=755 tmpfs /var/lib
    # The pods' volumes, which a test may fill.
    mkdir -p /var/lib/kubelet/pods
    mount -t tmpfs -o mode=750,size=3g tmpfs /var/lib/kubelet/pods
    mount -t tmpfs -o mode=755 tmpfs /var/log
    mount --bind /dev/null /dev/kmsg
    printf '127.0.0.1 localhost\n%s node1\n' $node_ip >hosts
    echo "nameserver $node_ip" >resolv.conf
    mount --bind hosts /etc/hosts
    # A link would lead to the host's /run, which is covered.
    [ -L /etc/resolv.conf ] || mount --bind resolv.conf /etc/resolv.conf
    mount --make-rshared /
}

# The kubelet advertises what it reads here: 64 CPUs and 512 GiB. Containers mount their own /proc and /sys.
pretend_to_be_large() {
    sed 's/^MemTotal:.*/MemTotal: 536870912 kB/' /proc/meminfo >meminfo
    mount --bind meminfo /proc/meminfo
    mount -t tmpfs tmpfs /sys/devices/system
    seq -f /sys/devices/system/cpu/cpu%g/topology 0 63 | xargs mkdir -p
    echo 0-63 >/sys/devices/system/cpu/online
    for cpu in $(seq 0 63); do
        echo "$cpu" >"/sys/devices/system/cpu/cpu$cpu/topology/core_id"
        echo 0 >"/sys/devices/system/cpu/cpu$cpu/topology/physical_package_id"
    done
}

connect() {
    ip link set lo up
    ip address add "$API_ADDRESS/30" dev uplink
    ip link set uplink up
    ip link add cni0 type bridge
    ip address add $node_ip/24 dev cni0
    ip link set cni0 up
    ip route add $services dev cni0
    # Both settings belong to this network namespace alone.
    echo 1 >/proc/sys/net/ipv4/ip_forward
    echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
    # The tests have no route back to a pod.
    iptables -t nat -A POSTROUTING -s $pods -o uplink -j MASQUERADE
}

start_control_plane() {
    echo "$TOKEN,admin,admin,system:masters" >tokens.csv
    cat >$KUBECONFIG <<END
apiVersion: v1
kind: Config
current-context: testbed
clusters:
  - name: testbed
    cluster: {server: "https://$API_ADDRESS:6443", certificate-authority: /run/shared/apiserver.crt}
users: [{name: admin, user: {token: "$TOKEN"}}]
contexts: [{name: testbed, context: {cluster: testbed, user: admin}}]
END
    daemon etcd --data-dir etcd --heartbeat-interval 10 --election-timeout 100
    openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
    daemon kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=/run/shared \
        --advertise-address="$API_ADDRESS" --service-cluster-ip-range=$services \
        --token-auth-file=tokens.csv --authorization-mode=RBAC --kubelet-preferred-address-types=InternalIP \
        --service-account-issuer=testbed --service-account-key-file=accounts.key \
        --service-account-signing-key-file=accounts.key --allow-privileged  # As GKE does, for its driver.
    retry test -s /run/shared/apiserver.key
    retry kubectl get --raw /readyz
    # The long grace period keeps fake nodes, which send no heartbeat, Ready.
    daemon kube-controller-manager --kubeconfig=$KUBECONFIG --leader-elect=false --secure-port=0 \
        --service-account-private-key-file=accounts.key --root-ca-file=/run/shared/apiserver.crt \
        --node-monitor-grace-period=24h --node-monitor-period=1s --flex-volume-plugin-dir=$HOME/flex \
        --kube-api-qps=200 --kube-api-burst=400
    daemon kube-scheduler --kubeconfig=$KUBECONFIG --leader-elect=false --secure-port=0
}

start_runtime() {
    mkdir cni
    cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$pods", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE_TAG"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "$debian/usr/lib/cni", conf_dir = "$HOME/cni" }
END
    daemon containerd --config containerd.toml
    retry test -S /run/containerd/containerd.sock
    for archive in /run/tools/pause.tar /run/image.tar; do
        ctr --namespace k8s.io images import $archive
    done
}

start_node() {
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
# It asks for no login, so it listens only inside the cluster.
address: $node_ip
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
# A full disk must not evict pods, and a collected image could never be pulled again.
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
volumePluginDir: $HOME/flex
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: ""
nodeStatusUpdateFrequency: 1s
END
    cat >Corefile <<END
cluster.local {
    bind $node_ip
    kubernetes {
        kubeconfig $KUBECONFIG testbed
        ttl 1
    }
}
END
    daemon kubelet --config=kubelet.yaml --kubeconfig=$KUBECONFIG --node-ip=$node_ip
    daemon coredns -conf Corefile
    # Without its Node, the proxy backs off for seconds.
    retry kubectl get node node1
    # The zeros leave the host's connection tracking as it is.
    daemon kube-proxy --kubeconfig=$KUBECONFIG --proxy-mode=iptables --cluster-cidr=$pods \
        --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
}

cover_host_paths
pretend_to_be_large
connect
start_runtime &
importing=$!
start_control_plane
wait $importing
start_node
# Pods are refused, or cannot start, until these exist.
retry kubectl get serviceaccount/default configmap/kube-root-ca.crt
retry iptables -t nat -S KUBE-SERVICES
touch /run/shared/started
# As the first process, this shell also collects orphans while it waits.
sleep infinity &
wait
