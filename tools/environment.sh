# shellcheck shell=bash
# Sourced by the other scripts: goes to the checkout's root and defines `use_environment`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# shellcheck disable=SC2034
TEST_EXTRAS=cpu,dev,english,judge,mandarin,numbers,onnx,piper,pretrained,s3

# The tests start hundreds of processes. Without .pyc files, each would compile its imports again.
unset PYTHONDONTWRITEBYTECODE

# use_environment FOLDER EXTRAS [REQUIREMENT OR OPTION OF THE INSTALLER]...
# Activates a virtual environment that has this checkout installed, making it first if need be.
use_environment() {
    local folder=$1 extras=$2
    shift 2
    [ -x "$folder/bin/pip" ] || "${PYTHON:-python3}" -m venv "$folder"
    PATH="$PWD/$folder/bin:$PATH"
    local stamp
    stamp="$folder/installed-$({ echo "$extras" "$@"; cat pyproject.toml; } | cksum | tr -d ' ')"
    [ -e "$stamp" ] && return
    # Paddle's two builds overwrite each other, so one that is there already is kept.
    pip show --quiet paddlepaddle-gpu 2>/dev/null && extras=${extras/cpu/gpu}
    echo "Installing into $folder; this takes a few minutes the first time." >&2
    if command -v uv >/dev/null; then # It is several times faster, but does not read pip's settings.
        uv pip install --quiet --python "$folder" ${PIP_FIND_LINKS:+--find-links "$PIP_FIND_LINKS"} \
            --editable ".[$extras]" "$@"
    else
        pip install --quiet --editable ".[$extras]" "$@"
    fi
    touch "$stamp"
}
