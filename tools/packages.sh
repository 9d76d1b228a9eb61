#!/usr/bin/env bash
# Install knnkit in each way that users do, in a new environment, and run the main job.
source "$(dirname "$0")/common.sh"
enter packages

step() { echo "== $*"; }
has() { grep -qE "$1" || { echo "Expected to see: $1"; return 1; }; }
refuses() { ! "${@:2}" > refusal.log 2>&1 && has "$1" < refusal.log; }

# install NAME REQUIREMENT: leaves the new environment active.
install() {
    step "$1: $2"
    "${PYTHON:-python3}" -m venv --clear "$1"
    source "$1/bin/activate"
    # The pip that comes with Python 3.11 takes no git URL without a host, for any package.
    if [ "$1" = git ]; then pip install -q --upgrade pip; fi
    pip install -q --no-cache-dir "$2"
    python source/tools/main_job.py
    (cd source && python -c 'from knnkit import distance; distance("a", "b", "jaro")')
}

use_extras() {
    knnkit compare source/examples/iris.csv --target species --report report.html | has euclidean
    knnkit fit source/examples/towns.csv --target country --metric tfidf -o towns.knn
    printf 'name\nVilleneuve\n' | knnkit predict towns.knn - | has Villeneuve,France
    python -m doctest -o NORMALIZE_WHITESPACE source/docs/scaling-out.md
    git -C source clean -qfdx examples
    pip install -q 'setuptools>=77' 'Cython>=3.1'
    pip install -q --no-build-isolation source/examples/plugin
    python -c 'import knnkit; assert knnkit.distance([0, 1, 2], [0, 0, 1, 3], "dtw") == 1'
}

step "an sdist, and a wheel from it"
rm -rf dist
without_warnings uv build --python "${PYTHON:-python3}" -o dist source
wheel=$(echo "$work"/dist/*.whl) sdist=$(echo "$work"/dist/*.tar.gz)
uvx -q twine check --strict dist/*
uvx -q auditwheel show "$wheel"
for platform in linux macos; do
    uvx -q cibuildwheel --print-build-identifiers --platform $platform source | xargs
done
python3 -m zipfile -l "$wheel" | cut -d' ' -f1 | tail -n +2 > files.log
for file in $(git -C source ls-files 'knnkit/*.pxd' 'knnkit/*.h' knnkit/py.typed); do
    has "^$file$" < files.log
done
if grep -v '^knnkit[-/]' files.log; then exit 1; fi

install bare "$wheel"
refuses 'knnkit\[cli\]' knnkit metrics
refuses 'knnkit\[dask\]' python -c 'import knnkit.dask'
compared='import knnkit; result = knnkit.compare(*knnkit.datasets.load_iris(return_X_y=True))'
refuses 'knnkit\[plot\]' python -c "$compared; result.plot()"
refuses 'knnkit\[pandas\]' python -c "$compared; result.to_frame()"
step "types"
cp source/tools/main_job.py .
mypy=(uvx -q mypy --strict --python-executable bare/bin/python)
"${mypy[@]}" main_job.py
refuses attr-defined "${mypy[@]}" -c 'import knnkit; knnkit.Neighbours'
deactivate

for way in "wheel $wheel[all]" "sdist $sdist[all]" "git knnkit[all] @ git+file://$work/source"; do
    install "${way%% *}" "${way#* }"
    use_extras
    deactivate
done
step "passed"
