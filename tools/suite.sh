#!/usr/bin/env bash
# suite.sh NAME: build with $CC for $PYTHON, install, and run the tests. Other arguments go to pytest.
# With RESOLUTION=lowest-direct, every requirement is the oldest that pyproject.toml admits.
source "$(dirname "$0")/common.sh"
enter "$1"

uv venv -q --seed --allow-existing --python "${PYTHON:-python3}" venv
source venv/bin/activate
uv pip install -q --upgrade --resolution "${RESOLUTION:-highest}" -r source/pyproject.toml \
    --all-extras --group source/pyproject.toml:build --group source/pyproject.toml:test
rm -rf wheel
without_warnings uv build --no-build-isolation --wheel -o wheel source
uv pip install -q --no-deps --reinstall wheel/*.whl
cd source/tests
pytest -q "${@:2}"
