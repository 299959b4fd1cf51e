# shellcheck shell=sh disable=SC2154
# Three hosts behind the login node, for tests/testbeds/login/site.sh. hosts.py boots them.

write_system_files() {
    printf '%s\n' "127.0.0.1 localhost" "$FABRIC_ADDRESS login" 192.0.2.11\ gpu1 192.0.2.12\ gpu2 192.0.2.13\ gpu3 >"$etc/hosts"
    # shellcheck disable=SC2016
    echo 'export PATH=$HOME/bin:/usr/bin:/bin' >"$etc/profile"
}

start_system() {
    for number in 1 2 3; do add_network gpu$number 192.0.2.1$number; done
}
