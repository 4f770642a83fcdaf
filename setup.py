"""Build the C extension. Without a compiler the install goes on, and BLAS serves."""

import platform
from glob import glob
from itertools import pairwise

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError


class BuildExtension(build_ext):
    """A universal build on a Mac fails as a whole if either architecture does. Keep our own."""

    def build_extension(self, extension):
        try:
            super().build_extension(extension)
        except CCompilerError:
            own, command = platform.machine(), self.compiler.compiler_so
            others = {value for flag, value in pairwise(command) if flag == "-arch"} - {own}
            if not others:
                raise
            # An architecture in these replaces those of Python's own flags, and of ARCHFLAGS.
            extension.extra_compile_args += ["-arch", own]
            extension.extra_link_args += ["-arch", own]
            super().build_extension(extension)
            self.warn(
                f"the C extension did not build for {', '.join(sorted(others))}, so it holds "
                f"{own} alone. Elsewhere the slower BLAS back end will be used."
            )


native = Extension(
    "gram_mlx._native",
    sources=sorted(glob("gram_mlx/_engine/kernels/c/*.c")),
    depends=sorted(glob("gram_mlx/_engine/kernels/c/*.h")),
    extra_compile_args=[
        *("-O3", "-g0", "-fvisibility=hidden"),
        # A fused multiply-add rounds once where NumPy rounds twice, which would change the bits.
        "-ffp-contract=off",
        # A square root that may set errno cannot be vectorised.
        "-fno-math-errno",
    ],
    optional=True,
)

setup(ext_modules=[native], cmdclass={"build_ext": BuildExtension})
