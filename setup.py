import os

from Cython.Build import cythonize
from setuptools import Extension, setup

CHECKED = os.environ.get("FASTFS_BOUNDSCHECK") == "1"
FLAGS = [] if os.name == "nt" else ["-O3", "-g0"]
SHARED = "fastfs._core._cython"  # Cython's memory views, which every module would compile again

setup(
    options={"build_ext": {"parallel": True}},
    ext_modules=cythonize(
        [
            Extension("*", ["fastfs/_*/*.pyx"], extra_compile_args=FLAGS),
            Extension(SHARED, [], extra_compile_args=FLAGS),
        ],
        shared_utility_qualified_name=SHARED,
        # Cython keeps C files that are newer than their source, whatever the directives.
        build_dir="build/c-checked" if CHECKED else "build/c",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
)
