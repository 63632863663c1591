"""Compiled CUDA kernels on disk. An unwritable or damaged cache costs a compilation, and nothing else."""

import hashlib
import os
import threading
import zlib
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import numba
import platformdirs

from gpusel_kernels.compiler import KERNELS, Kernel
from gpusel_kernels.cuda_abi import BinaryKernel, Signature


def get_cache_directory() -> Path:
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("gpusel"), "cuda")


@cache
def _hash_compiler() -> str:
    """A digest of the CUDA forms and of the compiler's version."""
    sources = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("cuda.py", "cuda_abi.py"))
    versions = [distribution.version for distribution in metadata.distributions(name="numba-cuda")]
    return hashlib.sha256(sources + repr(versions[:1]).encode()).hexdigest()[:8]


def _format_prefix(kernel: Kernel) -> str:
    return f"{kernel.name}-{kernel.digest}-{_hash_compiler()}"


def count_uncached_kernels() -> int:
    """How many of the imported kernels have not been compiled for any signature."""
    prefixes = set()
    with suppress(OSError):
        prefixes = {name.rpartition("-")[0] for name in os.listdir(get_cache_directory())}
    return sum(_format_prefix(kernel) not in prefixes for kernel in KERNELS)


def load_binary(
    kernel: Kernel, signature: Signature, block_size: int, capability: tuple[int, int], cuda_major: int
) -> BinaryKernel:
    """Read `kernel` from the cache, or else compile it and try to store it."""
    variant = hashlib.sha256(repr((signature, block_size, capability, cuda_major)).encode()).hexdigest()[:16]
    path = get_cache_directory() / f"{_format_prefix(kernel)}-{variant}"
    # zlib's checksum reveals a damaged file.
    with suppress(OSError, zlib.error):
        entry_name, _, cubin = zlib.decompress(path.read_bytes()).partition(b"\n")
        return BinaryKernel(entry_name.decode(), cubin)

    from gpusel_kernels import cuda

    binary = cuda.assemble_ptx(
        cuda.compile_ptx(kernel, signature, block_size, capability), signature, capability
    )
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_name(f"{os.getpid()}.{threading.get_ident()}.tmp")
        temporary_path.write_bytes(zlib.compress(binary.entry_name.encode() + b"\n" + binary.cubin))
        temporary_path.replace(path)
    return binary
