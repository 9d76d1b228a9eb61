"""Compile each Cython module once, and each vector kernel once per instruction set."""

import os
import platform
from pathlib import Path

import rapidfuzz
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# Contraction to FMA differs between instruction sets, and would change reported distances.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
LEVELS: dict[str, list[str]] = {"baseline": []}
if platform.machine() in ("x86_64", "AMD64"):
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


def extensions(package: str, folder: str, source: Path) -> list[Extension]:
    module = ".".join([package, *source.relative_to(folder).with_suffix("").parts])
    is_kernel = "from knnkit.simd." in source.read_text(encoding="utf-8")
    builds = {f"_{level}": flags for level, flags in LEVELS.items()} if is_kernel else {"": []}
    return [
        cythonize(
            Extension(
                module + suffix,
                [str(source)],
                include_dirs=[".", rapidfuzz.get_include()],
                extra_compile_args=FLAGS + flags,
            ),
            build_dir=f"build/cython{suffix}",
            compiler_directives=DIRECTIVES,
            quiet=True,
        )[0]
        for suffix, flags in builds.items()
    ]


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
    ext_modules=[
        extension
        for package, folder in FOLDERS.items()
        for source in sorted(Path(folder).rglob("*.pyx"))
        for extension in extensions(package, folder, source)
    ],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
