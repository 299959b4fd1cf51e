#!/bin/bash
# Fetches a node's files through the instance role, runs its agent and reports to the stack's bucket.
# When the head's agent ends, the cluster stops. Another node that fails gives back only its own machine.
# usage: run-node.sh SETTINGS_FILE
set -euo pipefail
# shellcheck source=/dev/null
source "$1"
export AWS_DEFAULT_REGION=$REGION AWS_MAX_ATTEMPTS=5 AWS_RETRY_MODE=standard AWS_PAGER=
run=0
attempts=6
node=$ROLE
shutting_down=false
reports=$(mktemp -d)
loops=()
uploader=

say() { echo "$(date -u '+%F %T') - daskup.boot - $*"; }

retry() {
    local attempt
    # A new role's rights, and the head's public address, can take a moment to arrive.
    for attempt in $(seq "$attempts"); do
        timeout 120 "$@" && return
        ((attempt == attempts)) || sleep 5
    done
    return 1
}

download() { timeout 30 aws s3 cp --only-show-errors "s3://$BUCKET/boot/$1" "$2"; }

report() { timeout 60 aws s3 cp --only-show-errors "$FOLDER/$1" "s3://$BUCKET/nodes/$run/$node/$1"; }

state_has() { grep -qsE "$1" "$FOLDER/state.json"; }

# Uploads copies of the logs that changed, since a file that grows under an upload fails it.
report_logs() {
    local file batch
    batch=$(mktemp -d -p "$reports") && touch -d '-1 second' "$batch.begun" || return 0
    for file in "$FOLDER"/logs/*.log; do
        [[ -s $file && ! -L $file && $file -nt $reports/sent ]] || continue
        tail -c 64M "$file" >"$batch/${file##*/}" || rm -f "$batch/${file##*/}" # The disk may be full.
    done
    if ! rmdir "$batch" 2>/dev/null &&
        timeout 20 aws s3 cp --only-show-errors --recursive "$batch" "s3://$BUCKET/nodes/$run/$node/logs/"; then
        mv "$batch.begun" "$reports/sent"
    fi
    rm -rf "$batch" "$batch.begun"
}

# The order matters: a later folder may replace a file of an earlier one.
upload_outbox() {
    local number
    for number in $(find "$FOLDER/outbox" -mindepth 1 -maxdepth 1 -type d -printf '%f\n' 2>/dev/null |
        grep -xE '[0-9]+' | sort -n); do
        aws s3 cp --only-show-errors --recursive --no-follow-symlinks \
            "$FOLDER/outbox/$number" "s3://$BUCKET/nodes/jobs/" || return
        rm -rf "${FOLDER:?}/outbox/$number"
    done
}

keep_uploading() {
    while kill -0 $$ 2>/dev/null && [[ ! -e $reports/ended ]]; do
        upload_outbox || sleep 2
        sleep 0.25
    done
    upload_outbox
}

# The agent takes up a plan whenever the file changes.
exchange_plan_and_logs() {
    if download "$ROLE.json" "$FOLDER/plan.new" && ! cmp -s "$FOLDER/plan.new" "$FOLDER/plan.json"; then
        chown "$owner" "$FOLDER/plan.new" && mv "$FOLDER/plan.new" "$FOLDER/plan.json"
    fi
    report_logs
}

metadata() { curl --silent --fail --noproxy '*' --max-time 2 "${@:2}" "$METADATA_URL/latest/$1"; }

# The agent stops once it finds a reason in its folder.
watch_for_stop() {
    local token reason=$FOLDER/stop-reason.json
    [[ ! -e $reason ]] || return 0
    if token=$(metadata api/token -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60') &&
        metadata meta-data/spot/instance-action -H "X-aws-ec2-metadata-token: $token"; then
        echo "{\"cause\": \"preempted\", \"reason\": \"EC2 took back the spot instance of node $node\"}" >"$reason"
    elif state_has '"script":|"is_copying": true'; then
        download "stop/$run" "$reason" 2>/dev/null
    fi
}

# usage: every SECONDS FUNCTION; runs it in the background, so that it cannot hold up the state's reports.
every() {
    while sleep "$1" && kill -0 $$ 2>/dev/null; do "$2" || true; done &
    loops+=($!)
}

release() {
    local group
    if [[ $ROLE == head ]] || { (($1 == 0)) && ! state_has '"release": "node"'; }; then
        if [[ $ROLE != head ]]; then
            # The head may still be copying results, and stops the cluster itself unless it hangs.
            sleep "$STOP_SECONDS" &
            $shutting_down || wait $!
            kill $! 2>/dev/null
            ! $shutting_down || return 0
        fi
        attempts=60
        for group in "$NODE_GROUP" "$HEAD_GROUP"; do
            retry aws autoscaling execute-policy --auto-scaling-group-name "$group" --policy-name "$group-stop"
        done
        return
    fi
    # The group replaces a spot instance. The replacement of a node that failed would only fail again.
    local size=--should-decrement-desired-capacity
    ! state_has '"cause": "preempted"' || size=--no-should-decrement-desired-capacity
    until $shutting_down ||
        timeout 60 aws autoscaling terminate-instance-in-auto-scaling-group --instance-id "$node" "$size"; do
        sleep 5
    done
}

finish() {
    local status=$? was_shutting_down=$shutting_down
    set +e
    trap 'shutting_down=true' TERM
    timeout $((STOP_SECONDS + 10)) docker stop -t "$STOP_SECONDS" "daskup-$node" >/dev/null 2>&1
    kill "${loops[@]}" 2>/dev/null
    touch "$reports/ended"
    [[ -z $uploader ]] || timeout 20 tail --pid="$uploader" -s 0.1 -f /dev/null || kill "$uploader"
    # An agent that got to record why it stopped has said more than this could.
    if ! $was_shutting_down && ! state_has '"cause"'; then
        say "Failed with status $status"
        tail -n 15 "$FOLDER/logs/agent.log" >"$FOLDER/failure.txt"
        report failure.txt
    fi
    [[ ! -e $FOLDER/state.json ]] || report state.json
    report_logs
    rm -rf "$reports"
    $was_shutting_down || release "$status"
    exit "$status"
}
trap finish EXIT
trap 'shutting_down=true; exit 0' TERM

install -d -m 700 "$FOLDER" "$FOLDER/logs" "$FOLDER/tls"
exec >>"$FOLDER/logs/agent.log" 2>&1
[[ $ROLE == head ]] || node=$(cat "$INSTANCE_ID_FILE")

say "Fetching the plan, the agent and the keys"
retry aws s3 cp --only-show-errors "s3://$BUCKET/boot/run" "$FOLDER/run"
run=$(cat "$FOLDER/run")
fetches=()
for pair in agent.zip:agent.zip "$ROLE.json:plan.json"; do
    retry aws s3 cp --only-show-errors "s3://$BUCKET/boot/${pair%:*}" "$FOLDER/${pair#*:}" &
    fetches+=($!)
done
for file in "${TLS_FILES[@]}"; do
    retry aws ssm get-parameter --with-decryption --name "$PARAMETERS/$file" \
        --query Parameter.Value --output text >"$FOLDER/tls/$file" &
    fetches+=($!)
done
for fetch in "${fetches[@]}"; do wait "$fetch"; done

if ! docker image inspect "$IMAGE" >/dev/null 2>&1; then
    say "This AMI lacks $IMAGE, so $SOURCE_IMAGE is pulled"
    timeout 1800 bash "$(dirname "$0")/pull-image.sh" "$SOURCE_IMAGE"
    docker tag "$SOURCE_IMAGE" "$IMAGE"
fi
scratch=$FOLDER/scratch
[[ ! -d $FAST_DISK ]] || scratch=$FAST_DISK/daskup
mkdir -p "$scratch" "$FOLDER/scratch"
owner=$(timeout 600 docker run --rm --network none --entrypoint id "$IMAGE" -u)
chown -R "$owner" "$FOLDER" "$scratch"

rm -f "$FOLDER/stop-reason.json"
say "Starting the agent"
docker run --rm --init --name "daskup-$node" --network host --env AWS_DEFAULT_REGION "${DOCKER_OPTIONS[@]}" \
    --mount "type=bind,source=$FOLDER,target=$CONTAINER_FOLDER" \
    --mount "type=bind,source=$scratch,target=$CONTAINER_FOLDER/scratch" \
    "$IMAGE" python "$CONTAINER_FOLDER/agent.zip" "$CONTAINER_FOLDER" --node="$node" --started-at="$run" &
agent=$!

keep_uploading &
uploader=$!
every 10 exchange_plan_and_logs
every 2 watch_for_stop
reported=
while kill -0 "$agent" 2>/dev/null; do
    state=$(cat "$FOLDER/state.json" 2>/dev/null || true)
    if [[ $state != "$reported" ]] && report state.json; then reported=$state; fi
    sleep 0.25
done
wait "$agent"
