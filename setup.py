"""Compile each Cython module once, and each vector kernel once per instruction set."""

import os
import sys
import sysconfig
from pathlib import Path

import rapidfuzz
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

# Contraction to FMA differs between instruction sets, and would change reported distances.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
LEVELS: dict[str, list[str]] = {"baseline": []}
# A universal2 build for macOS gets only the baseline, since its Arm half refuses these flags.
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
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
HEADERS = sorted(map(str, Path("knnkit/simd").glob("*.h")))


def extensions(level: str | None) -> list[Extension]:
    """The kernels for one level, or with None the modules that are built once."""
    suffix = f"_{level}" if level else ""
    return [
        Extension(
            ".".join([package, *source.relative_to(folder).with_suffix("").parts]) + suffix,
            [str(source)],
            include_dirs=[".", rapidfuzz.get_include()],
            define_macros=[] if level else [("KNNKIT_LEVELS_BUILT", str(len(LEVELS)))],
            extra_compile_args=FLAGS + (LEVELS[level] if level else []),
            depends=HEADERS if level else [],
        )
        for package, folder in FOLDERS.items()
        for source in sorted(Path(folder).rglob("*.pyx"))
        if ("from knnkit.simd." in source.read_text(encoding="utf-8")) == bool(level)
    ]


EXTENSIONS = {level: extensions(level) for level in [None, *LEVELS]}


class BuildExtensions(build_ext):
    """Runs Cython only to build, so that an sdist or the metadata takes no time."""

    def build_extensions(self) -> None:
        for level, modules in EXTENSIONS.items():
            translated = cythonize(
                modules,
                build_dir=f"build/cython_{level}" if level else "build/cython",
                compiler_directives=DIRECTIVES,
                nthreads=os.cpu_count(),
                quiet=True,
            )
            for module, in_c in zip(modules, translated, strict=True):
                module.sources, module.include_dirs = in_c.sources, in_c.include_dirs
        super().build_extensions()


if __name__ == "__main__":  # Cython's worker processes may import this file.
    if sys.platform == "win32":
        sys.exit("knnkit does not build on Windows. Install it under WSL.")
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
        ext_modules=[module for modules in EXTENSIONS.values() for module in modules],
        cmdclass={"build_ext": BuildExtensions},
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
