"""Compile each Cython module once, and each vector kernel once per instruction set."""

import multiprocessing
import os
import sysconfig
from pathlib import Path

import rapidfuzz
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# Contraction to FMA differs between instruction sets, and would change reported distances.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
LEVELS: dict[str, list[str]] = {"baseline": []}
if sysconfig.get_platform().endswith("x86_64"):
    LEVELS |= {
        "avx2": AVX2,
        "avx512": AVX512,
        "avx512vnni": [*AVX512, "-mavx512vnni", "-mavx512vpopcntdq"],
    }
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}
FOLDERS = {"knnkit": "knnkit", "knnkit.metrics": "metrics"}


def extensions(level: str | None) -> list[Extension]:
    """The kernels for one level, or with None the modules that are built once."""
    suffix = f"_{level}" if level else ""
    found = [
        Extension(
            ".".join([package, *source.relative_to(folder).with_suffix("").parts]) + suffix,
            [str(source)],
            include_dirs=[".", rapidfuzz.get_include()],
            extra_compile_args=FLAGS + (LEVELS[level] if level else []),
        )
        for package, folder in FOLDERS.items()
        for source in sorted(Path(folder).rglob("*.pyx"))
        if ("from knnkit.simd." in source.read_text(encoding="utf-8")) == bool(level)
    ]
    return cythonize(
        found,
        build_dir=f"build/cython{suffix}",
        compiler_directives=DIRECTIVES,
        # Workers that are not forked would run this file again.
        nthreads=os.cpu_count() if multiprocessing.get_start_method() == "fork" else 0,
        quiet=True,
    )


setup(
    # The examples are installed too, for knnkit.datasets.
    package_dir=FOLDERS | {"knnkit.examples": "examples"},
    packages=[
        name
        for package, folder in FOLDERS.items()
        for name in [package, *(f"{package}.{inner}" for inner in find_packages(folder))]
    ]
    + ["knnkit.examples"],
    package_data={"": ["py.typed", "*.pxd", "*.h"], "knnkit.examples": ["*.csv", "README.md"]},
    include_package_data=False,
    ext_modules=[extension for level in [None, *LEVELS] for extension in extensions(level)],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
