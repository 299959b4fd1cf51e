# shellcheck shell=bash disable=SC2154
# Runs the entries of the user's `setup`, and leaves a python3 on PATH. It is sourced, and exits on a failure.
# It reads daskup_run, which holds the folder setup; daskup_section, daskup_node and daskup_python_folder.

# usage: daskup_failed STATUS FILE COMMAND
daskup_failed() {
    # Files that the setup reads in turn may fail without meaning it.
    [[ $1 != 0 && $2 == "$daskup_run"/setup/* ]] || return 0
    echo "Entry $((10#${2##*/})) of daskup:$daskup_section.setup failed with status $1 on $daskup_node: $3" >&2
    exit 1
}

if [[ -d $daskup_run/setup ]]; then
    # shellcheck source=/dev/null
    type module &>/dev/null || ! grep -qrw -e module -e ml "$daskup_run/setup" || source /etc/profile
    # `conda activate` needs a shell function, which a batch script does not inherit.
    # shellcheck disable=SC2317,SC2329
    conda() {
        local hook program
        unset -f conda
        # `conda init` writes to the end of ~/.bashrc, which only an interactive shell reaches.
        program=$(PATH=$PATH$(printf ':%s/condabin' ~/{miniforge3,miniconda3,anaconda3} /opt/conda) command -v conda)
        hook=$("${CONDA_EXE:-${program:-conda}}" shell.bash hook) && eval "$hook" && conda "$@"
    }
fi
PATH=${daskup_python_folder:+$daskup_python_folder:}$PATH
daskup_conda=${CONDA_PREFIX-}
trap 'daskup_failed $? "${BASH_SOURCE[0]}" "$BASH_COMMAND"' ERR
for daskup_entry in "$daskup_run"/setup/*; do
    [[ -e $daskup_entry ]] || continue
    # shellcheck source=/dev/null
    source "$daskup_entry"
    # The trap does not see a failure before an `&&`.
    daskup_failed $? "$daskup_entry" "$(<"$daskup_entry")"
done
trap - ERR
set +eu
# The setup may have read a profile that holds the passphrase.
unset "${!PULUMI_@}"
# conda puts an environment in the place of the last one, which may be behind daskup's.
if [[ ${CONDA_PREFIX-} != "$daskup_conda" && $(command -v python3) == "$daskup_python_folder/python3" ]]; then
    PATH=${CONDA_PREFIX:+$CONDA_PREFIX/bin:}$PATH
fi

if ! python3 -I -S -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "A node needs Python 3.11 or later as python3, and has '$(command -v python3)'." \
        "Activate an environment with Dask in daskup:$daskup_section.setup." >&2
    exit 1
fi
