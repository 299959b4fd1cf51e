# shellcheck shell=bash
# The runs of one cluster, on the login node.

# Makes a run the current one. Earlier ones lose their keys and plans, and all but four their logs too.
daskup_make_current() {
    local run runs=("$1"/runs/*) kept=0 index
    for ((index = ${#runs[@]} - 1; index >= 0; index--)); do
        run=${runs[index]}
        [[ $run != "$1/runs/$2" ]] || continue
        rm -rf "$run/tls" "$run"/*-plan.json "$run/setup" "$run/scheduler.json"
        ((++kept <= 4)) || rm -rf "$run"
    done
    ln -sfn "runs/$2" "$1/current"
}
