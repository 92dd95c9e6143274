#!/bin/sh
# Builds ROOT/python: Debian's Python for 64-bit Arm with the backend's packages, run by QEMU.
# For an x86-64 Debian 12 with pip. Writes only under ROOT (about 1.5 GB).
#
#   tools/arm_python.sh ROOT
#   ROOT/python -m pytest tests/backend/kernels
#
# QEMU shows Arm's instructions and rounding, but not its speed or its weaker order of memory.
set -eu
mkdir -p "$1"
root=$(cd "$1" && pwd)
checkout=$(cd "$(dirname "$0")/.." && pwd)

# With its own empty list of installed packages, apt fetches every dependency and installs nothing.
unpack() {
    architecture=$1 apt=$root/apt-$1
    shift
    mkdir -p "$apt/lists/partial" "$apt/archives/partial"
    : >"$apt/status"
    for action in update "install --download-only --no-install-recommends -y $*"; do
        apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
            -o Dir::State="$apt" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt" \
            -o Dir::Log="$apt" -o APT::Sandbox::User="$(id -un)" $action
    done
    for package in "$apt"/archives/*.deb; do dpkg -x "$package" "$root/$architecture"; done
    rm -r "$apt"
}
unpack amd64 qemu-user-static
unpack arm64 python3.11 libstdc++6 libgomp1

wheels() {
    python3 -m pip install -q --no-cache-dir --no-compile --no-warn-conflicts --upgrade \
        --target "$root/site" --only-binary :all: --python-version 3.11 \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
        --platform manylinux2014_aarch64 "$@"
}
# This torch is a CPU build on Arm, but pip would fetch the CUDA libraries that it needs on x86-64.
wheels --no-deps torch==2.9.1
wheels filelock fsspec jinja2 networkx sympy typing-extensions \
    defusedcsv hypothesis matplotlib numba opencv-python-headless OpenEXR pillow pytest \
    safetensors scikit-image scipy simplejpeg tabulate tqdm
ln -sfn "$checkout" "$root/site/nerflab"

# `-0` makes this script sys.executable, so child processes are emulated too.
cat >"$root/python" <<END
#!/bin/sh
export PYTHONHOME="$root/arm64/usr" PYTHONPATH="$root/site" PYTHONPYCACHEPREFIX="$root/bytecode"
export NUMBA_CACHE_DIR="$root/kernels"
exec "$root/amd64/usr/bin/qemu-aarch64-static" -cpu "\${QEMU_CPU:-neoverse-n1}" -L "$root/arm64" \\
    -0 "$root/python" "$root/arm64/usr/bin/python3.11" "\$@"
END
chmod +x "$root/python"
"$root/python" -c 'import platform, numba, torch; print(platform.machine(), torch.__version__)'
