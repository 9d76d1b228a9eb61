# What the release checks share. Each works on its own clone of HEAD, outside the checkout.
set -euo pipefail
unset PYTHONDONTWRITEBYTECODE PYTHONPATH
checkout=$(cd "$(dirname "$0")/.." && pwd)

# Enter the check's folder, with HEAD in ./source. Of an earlier build, only Cython's output is kept.
enter() {
    work=${CHECKS:-${TMPDIR:-/tmp}/knnkit-checks}/$1
    mkdir -p "$work" && cd "$work"
    git init -q source
    git -C source fetch -q "$checkout" HEAD
    git -C source checkout -qf FETCH_HEAD
    git -C source clean -qfdx -e '/build/cython*'
}

# Run a build, and fail if the compiler, Cython or setuptools warns.
without_warnings() {
    CPPFLAGS="${CPPFLAGS:-} -Wall -Wsign-compare" "$@" > build.log 2>&1 ||
        { tail -n 40 build.log; return 1; }
    ! grep -E 'warning:|Warning:|performance hint:' build.log
}
