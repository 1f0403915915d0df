import os

from Cython.Build import cythonize
from setuptools import Extension, setup

CHECKED = os.environ.get("FASTFS_BOUNDSCHECK") == "1"

setup(
    options={"build_ext": {"parallel": True}},
    ext_modules=cythonize(
        [
            Extension(
                "*",
                ["fastfs/_*/*.pyx"],
                extra_compile_args=[] if os.name == "nt" else ["-O3", "-g0"],
            )
        ],
        force=True,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
)
