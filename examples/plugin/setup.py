from Cython.Build import cythonize
from setuptools import setup

import knnkit

setup(
    ext_modules=cythonize(
        "knnkit_shapes/_warping.pyx", include_path=[knnkit.get_include()], build_dir="build"
    )
)
