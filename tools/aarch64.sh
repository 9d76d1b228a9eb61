#!/usr/bin/env bash
# Cross-compile for 64-bit Arm, and run tests under qemu-user. Arguments go to pytest.
source "$(dirname "$0")/common.sh"
enter aarch64

version=3.11
export CC=${CC:-aarch64-linux-gnu-gcc}
export QEMU_LD_PREFIX=${QEMU_LD_PREFIX:-/usr/aarch64-linux-gnu}

[ -d arm ] || micromamba create -qy -p "$work/arm" -c conda-forge --platform linux-aarch64 python=$version
uv venv -q --allow-existing --python $version host
uv pip install -q --python host --group source/pyproject.toml:build

rm -rf wheel
(
    export _PYTHON_HOST_PLATFORM=linux-aarch64 LDSHARED="$CC -shared"
    export SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-aarch64-linux-gnu.so
    CPPFLAGS=-I$work/arm/include/python$version \
        without_warnings uv build --python host --no-build-isolation --wheel -o wheel source
)
uv pip install -q --python host --python-platform aarch64-manylinux_2_28 --prefix arm \
    --reinstall-package knnkit --group source/pyproject.toml:test "$(echo wheel/*.whl)[all]"

# With this as sys.executable, the processes that tests start are emulated too.
cat > arm/bin/emulated <<END
#!/bin/sh
exec qemu-aarch64 -0 "\$0" "$work/arm/bin/python" "\$@"
END
chmod +x arm/bin/emulated
cd source/tests
"$work/arm/bin/emulated" -m pytest -q "$@"
