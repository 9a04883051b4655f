"""numba decorators, and a cache of machine code that can't go stale."""

import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import numba
from numba.core import caching, codegen, compiler
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts, which cost more than the
# arithmetic. Division by zero gives inf, as in numpy, instead of a test before every division.
OPTIONS = {"_nrt": False, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


class _Unbuilt(codegen.JITCodeLibrary):
    """A kernel's code, left for the entry that calls it to optimise and turn into machine code.

    numba would do both for every kernel as well, which is a third of the time of a first start.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)


class _KernelCompiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Unbuilt(target.codegen(), "kernel"), *rest)


KERNEL = OPTIONS | {"pipeline_class": _KernelCompiler}


def kernel(function: F) -> F:
    """Let compiled code call a function. Called from Python, it runs uncompiled."""
    return register_jitable(**KERNEL)(function)


def hot(function: F) -> F:
    """A kernel that runs for every event, and is merged into its caller."""
    return register_jitable(forceinline=True, **KERNEL)(function)


def inlined(function: F) -> F:
    """A kernel that is pasted into its caller, so it can return a tuple that holds records."""
    return register_jitable(inline="always", **OPTIONS)(function)


def entry(function: F) -> F:
    """Compile a function that Python calls, and keep its machine code on disk if possible."""
    compiled = numba.njit(function, **OPTIONS)
    if not numba.config.DISABLE_JIT and _Locator.from_function(function, "") is not None:
        compiled._cache = _Cache(function)
    return compiled


def machine_code(function: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """An entry for arguments of just these types, which spares checking them at each call."""
    if numba.config.DISABLE_JIT:
        return function
    return function.compile(tuple(map(numba.typeof, arguments)))


@functools.cache
def _fingerprint(source: Path) -> str:
    """numba's own cache looks at one file, and runs old code after an edit to a callee."""
    model = Path(__file__).parents[1]
    package = sorted(model.rglob("*.py")) if source.is_relative_to(model) else [source]
    digest = hashlib.sha256(
        f"{numba.__version__} {sys.version} {numba.config.BOUNDSCHECK}".encode()
    )
    for path in package:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]


class _Locator(caching._CacheLocator):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_file = function.__code__.co_filename
        self._stamp = _fingerprint(Path(self._py_file))

    def get_cache_path(self) -> str:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        return os.path.join(numba.config.CACHE_DIR or home, "stream-detector", self._stamp)

    def get_source_stamp(self) -> str:
        return self._stamp

    def get_disambiguator(self) -> str:
        return "0"

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "_Locator | None":
        locator = cls(py_func)
        try:
            locator.ensure_cache_path()
        except OSError:
            return None
        return locator


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImpl

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple()  # the fingerprint stands for the code
