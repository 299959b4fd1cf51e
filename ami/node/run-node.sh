#!/bin/bash
# Fetches a node's files through the instance role, runs its agent and reports to the stack's bucket.
# However the agent ends, the whole cluster is then stopped, unless this machine is shutting down anyway.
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
batch=$reports/batch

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

report() { timeout 60 aws s3 cp --only-show-errors "$FOLDER/$1" "s3://$BUCKET/nodes/$run/$node/$1"; }

empty_batch() {
    rm -rf "$batch"
    batch_marks=()
    batch_bytes=0
}

# Each call of the CLI takes a second, so one call takes many files.
upload_batch() {
    if ((${#batch_marks[@]})) &&
        timeout 20 aws s3 cp --only-show-errors --recursive "$batch" "s3://$BUCKET/nodes/"; then
        touch -r "$reports/begun" "${batch_marks[@]}" || true
    fi
    empty_batch
}

# Uploads the logs, and then the output of jobs from the newest, that changed.
# It is bounded, since the stop waits for it.
report_changes() {
    local file key mark of_jobs deadline=$((SECONDS + 20))
    empty_batch # A shutdown may have cut the last round short.
    touch -d '-1 second' "$reports/begun" || return 0
    mapfile -d '' of_jobs < <(printf '%s\0' "$FOLDER"/jobs/*/{job.json,stdout,stderr} | sort -rz)
    for file in "$FOLDER"/logs/*.log "${of_jobs[@]}"; do
        key=${file#"$FOLDER"/}
        mark=$reports/${key//\//_}
        [[ -s $file && ! -L $file && $file -nt $mark ]] || continue
        if [[ $key == logs/* ]]; then
            key=$run/$node/$key
        elif [[ ! -e ${file%/*}/job.json ]]; then
            continue
        fi
        ((SECONDS < deadline)) || break
        if mkdir -p "$batch/${key%/*}" && tail -c 64M "$file" >"$batch/$key"; then
            batch_marks+=("$mark")
            batch_bytes=$((batch_bytes + $(wc -c <"$batch/$key")))
        else
            rm -f "$batch/$key" # On a full disk, part of a file must not replace the whole one.
        fi
        ((batch_bytes < 16 << 20)) || upload_batch
    done
    upload_batch
}

finish() {
    local status=$? group
    set +e
    trap '' TERM
    timeout 40 docker stop -t 30 "daskup-$node" >/dev/null 2>&1
    # An agent that got to record its ending has said more than this could.
    if ! $shutting_down && ! grep -qs '"cause"' "$FOLDER/state.json"; then
        say "Failed with status $status"
        tail -n 15 "$FOLDER/logs/agent.log" >"$FOLDER/failure.txt"
        report failure.txt
    fi
    [[ ! -e $FOLDER/state.json ]] || report state.json
    report_changes
    rm -rf "$reports"
    attempts=60
    $shutting_down || for group in "$NODE_GROUP" "$HEAD_GROUP"; do
        retry aws autoscaling execute-policy --auto-scaling-group-name "$group" --policy-name "$group-stop"
    done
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

say "Starting the agent"
docker run --rm --init --name "daskup-$node" --network host --env AWS_DEFAULT_REGION "${DOCKER_OPTIONS[@]}" \
    --mount "type=bind,source=$FOLDER,target=$CONTAINER_FOLDER" \
    --mount "type=bind,source=$scratch,target=$CONTAINER_FOLDER/scratch" \
    "$IMAGE" python "$CONTAINER_FOLDER/agent.zip" "$CONTAINER_FOLDER" --node="$node" --started-at="$run" &
agent=$!

reported=
for ((second = 1; ; second++)); do
    kill -0 "$agent" 2>/dev/null || break
    state=$(cat "$FOLDER/state.json" 2>/dev/null || true)
    if [[ $state != "$reported" ]] && report state.json; then reported=$state; fi
    ((second % 10)) || report_changes
    # The agent takes up a plan whenever the file changes.
    if ! ((second % 10)) && timeout 30 aws s3 cp --only-show-errors "s3://$BUCKET/boot/$ROLE.json" "$FOLDER/plan.new"; then
        cmp -s "$FOLDER/plan.new" "$FOLDER/plan.json" || { chown "$owner" "$FOLDER/plan.new" && mv "$FOLDER/plan.new" "$FOLDER/plan.json"; }
    fi
    sleep 1
done
wait "$agent"
