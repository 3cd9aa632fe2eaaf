"""Builds every .pyx file in the package as a stable-ABI extension."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# None of these changes a computed value: the last two only let the compiler vectorise square
# roots and conditional expressions.
GCC_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
# Generated code has unused helpers, and passes part-filled arrays with their length.
GCC_FLAGS += ["-Wno-unused-function", "-Wno-uninitialized"]


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        flags = ["/O2", "/fp:precise"] if self.compiler.compiler_type == "msvc" else GCC_FLAGS
        for extension in self.extensions:
            extension.extra_compile_args = flags
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=["ebci", "ebci/_kernels/common", source.parent.as_posix()],
        depends=[header.as_posix() for header in Path("ebci").rglob("*.h")],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )
    for source in sorted(Path("ebci").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_ext": BuildExtensions},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
