#!/bin/bash
# Fetches a node's files and image, and hands over to the program in daskup/backends/aws/instance.
# If either fails, it reports that and gives back the machine. On the head, that stops the cluster.
# usage: run-node.sh SETTINGS_FILE
set -euo pipefail
set -a # The program reads these variables too.
# shellcheck source=/dev/null
source "$1"
export AWS_DEFAULT_REGION=$REGION AWS_MAX_ATTEMPTS=5 AWS_RETRY_MODE=standard AWS_PAGER=''
RUN=0 NODE=$ROLE
[[ $ROLE == head ]] || NODE=$(cat "$INSTANCE_ID_FILE")
CONTAINER=daskup-$NODE
set +a
here=$(dirname "$0") log=$FOLDER/logs/agent.log

# It also goes to the console, where `up` can read it if the bucket is out of reach.
say() {
    local line
    line="$(date -u '+%F %T') - daskup.boot - $*"
    echo "$line" >&3 || true
    echo "$line" >&2 || true
}

# usage: retry ATTEMPTS AWS_ARGUMENTS...
retry() {
    local attempt error
    for attempt in $(seq "$1"); do
        # In a trap, a bare `return` would give the status from before the trap.
        { error=$(timeout 120 aws "${@:2}" --cli-connect-timeout 5 2>&1 >&4); } 4>&1 && return 0
        read -r error <<<"${error//$'\n'/ }"
        say "aws $2 $3 failed: ${error:-no answer}"
        ((attempt == $1)) || sleep 5
    done
    return 1
}

# A new role's rights, and the head's public address, can take a moment to arrive.
fetch() { retry 6 s3 cp --only-show-errors "s3://$BUCKET/boot/$1" "$2"; }

report() { retry 1 s3 cp --only-show-errors - "s3://$BUCKET/nodes/$RUN/$NODE/$1"; }

give_up() {
    set +e
    say "Failed with status $1"
    trap - EXIT TERM
    tail -n 15 "$log" | report failure.txt
    tail -c 64M "$log" | report logs/agent.log
    if [[ $ROLE == head ]]; then
        for group in ${ON_DEMAND_GROUP:+"$ON_DEMAND_GROUP"} "$NODE_GROUP" "$HEAD_GROUP"; do
            retry 60 autoscaling execute-policy --auto-scaling-group-name "$group" --policy-name "$group-stop"
        done
    else # Its replacement would only fail again.
        until retry 60 autoscaling terminate-instance-in-auto-scaling-group --instance-id "$NODE" \
            --should-decrement-desired-capacity; do :; done
    fi
    exit "$1"
}

shut_down() {
    trap - EXIT
    set +e
    if [[ -v host ]]; then
        kill "$host" && wait "$host"
    else
        tail -c 64M "$log" | report logs/agent.log
    fi
    exit 0
}

exec 3>&1
trap 'give_up $?' EXIT
trap shut_down TERM
install -d -m 700 "$FOLDER" "$FOLDER/logs" "$FOLDER/tls"
exec >>"$log" 2>&1

say "Fetching the programs and the keys"
fetch run "$here/run"
RUN=$(cat "$here/run")
fetch agent.zip "$FOLDER/agent.zip" &
fetches=($!)
fetch host.zip "$here/host.zip" & # Root runs it, so it stays out of the container's reach.
fetches+=($!)
for file in "${TLS_FILES[@]}"; do
    retry 6 ssm get-parameter --with-decryption --name "$PARAMETERS/$file" \
        --query Parameter.Value --output text >"$FOLDER/tls/$file" &
    fetches+=($!)
done
for each in "${fetches[@]}"; do wait "$each"; done
"$PYTHON" -Ic 'import sys; sys.version_info >= (3, 10) or sys.exit("The AMI needs Ubuntu 22.04 or later.")'

if ! docker image inspect "$IMAGE" >/dev/null 2>&1; then
    say "This AMI lacks $IMAGE, so $SOURCE_IMAGE is pulled"
    timeout 1800 bash "$here/pull-image.sh" "$SOURCE_IMAGE" &
    wait $! # Only this kind of wait gives way to a shutdown.
    docker tag "$SOURCE_IMAGE" "$IMAGE"
fi
scratch=$FOLDER/scratch
[[ ! -d $FAST_DISK ]] || scratch=$FAST_DISK/daskup
mkdir -p "$scratch" "$FOLDER/scratch"
owner=$(timeout 600 docker run --rm --network none --entrypoint id "$IMAGE" -u)
chown -R "$owner" "$FOLDER" "$scratch"
rm -f "$FOLDER/stop-reason.json" "$FOLDER/state.json" # A reboot leaves them.

# GPUs behind NVSwitches give error 802 until they have joined the fabric, which can be after its manager's start.
for _ in $(seq 60); do
    [[ $("$PYTHON" -Ic 'import ctypes; print(ctypes.CDLL("libcuda.so.1").cuInit(0))' 2>/dev/null) == 802 ]] || break
    say "Waiting for NVIDIA's Fabric Manager"
    sleep 5
done

say "Starting the agent"
"$PYTHON" -I "$here/host.zip" \
    docker run --rm --init --name "$CONTAINER" --network host --env AWS_DEFAULT_REGION "${DOCKER_OPTIONS[@]}" \
    --mount "type=bind,source=$FOLDER,target=$CONTAINER_FOLDER" \
    --mount "type=bind,source=$scratch,target=$CONTAINER_FOLDER/scratch" \
    "$IMAGE" python "$CONTAINER_FOLDER/agent.zip" "$CONTAINER_FOLDER" --node="$NODE" --started-at="$RUN" &
host=$!
wait "$host"
trap - EXIT
