"""A NumPy-backed stand-in for the part of CuPy that the GPU adapter uses.

It records every call under CuPy's own name for it. A "launch" rebuilds the arrays from the flat kernel
parameters, as a GPU would read them, and runs the kernel's CPU form.
"""

import ctypes
import pickle
import sys
from functools import wraps
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import array_api_compat.numpy
import numpy as np

from gpusel.core import gpu
from gpusel_kernels import cuda_cache
from gpusel_kernels.compiler import KERNELS
from gpusel_kernels.cuda_abi import BinaryKernel, count_parameters

CALLS = []
"""(dotted name below `cupy`, positional arguments, keyword arguments)"""
STATE = SimpleNamespace()


def record_call(name):
    def decorate(function):
        @wraps(function)
        def call(*args, **kwargs):
            CALLS.append((name, (None,) * len(args), dict.fromkeys(kwargs)))
            return function(*args, **kwargs)

        return call

    return decorate


def record_attribute(name, get_value):
    def read(self):
        CALLS.append((name, None, None))
        return get_value(self)

    return property(read)


def truncate_to_tf32(values):
    return (np.asarray(values).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


class DeviceArray(np.ndarray):
    data = record_attribute("ndarray.data", lambda self: SimpleNamespace(ptr=self.ctypes.data))

    @record_call("ndarray.get")
    def get(self):
        return np.array(self)

    @record_call("ndarray.set")
    def set(self, values, stream):
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        self[...] = values

    def __matmul__(self, other):
        if STATE.math_mode == gpu.TF32_MATH_MODE and self.dtype == np.float32:
            with np.errstate(all="ignore"):
                return (truncate_to_tf32(self) @ truncate_to_tf32(other)).view(DeviceArray)
        return super().__matmul__(other)


def return_device_arrays(function):
    def convert(result):
        if isinstance(result, tuple):
            return tuple(map(convert, result))
        return result.view(DeviceArray) if isinstance(result, np.ndarray) else result

    def call(*args, device=None, **kwargs):
        with np.errstate(all="ignore"):
            return convert(function(*args, **kwargs))

    return call


def wrap_namespace(module):
    is_function = {name: callable(item) and not isinstance(item, type) for name, item in vars(module).items()}
    return {
        name: return_device_arrays(item) if is_function[name] else item for name, item in vars(module).items()
    }


class Device:
    id = record_attribute("cuda.Device.id", lambda self: 0)
    attributes = record_attribute("cuda.Device.attributes", lambda self: {"MultiProcessorCount": 1})
    mem_info = record_attribute("cuda.Device.mem_info", lambda self: (STATE.free_bytes, 1 << 36))
    compute_capability = record_attribute("cuda.Device.compute_capability", lambda self: "120")
    cublas_handle = record_attribute("cuda.Device.cublas_handle", lambda self: 1)
    use = record_call("cuda.Device.use")(lambda self: None)
    synchronize = record_call("cuda.Device.synchronize")(lambda self: None)


class Stream:
    def __init__(self, non_blocking=False):
        pass

    synchronize = record_call("cuda.Stream.synchronize")(lambda self: None)
    __enter__ = record_call("cuda.Stream.__enter__")(lambda self: self)

    def __exit__(self, *exception):
        pass


class MemoryPool:
    limit = 0
    free_bytes = record_call("cuda.MemoryPool.free_bytes")(lambda self: 1000)
    used_bytes = record_call("cuda.MemoryPool.used_bytes")(lambda self: 50)
    get_limit = record_call("cuda.MemoryPool.get_limit")(lambda self: self.limit)
    free_all_blocks = record_call("cuda.MemoryPool.free_all_blocks")(lambda self: None)

    def malloc(self, size):
        raise NotImplementedError


def rebuild_arguments(signature, parameters):
    assert len(parameters) == count_parameters(signature)
    remaining = iter(parameters[2:])
    for dtype, dimension_count, _ in signature:
        if dimension_count == 0:
            yield next(remaining)
            continue
        _, _, size, itemsize, address = (next(remaining) for _ in range(5))
        shape, strides = (tuple(next(remaining) for _ in range(dimension_count)) for _ in range(2))
        extent = itemsize + np.dot(np.subtract(shape, 1), strides) if size else 0
        memory = (ctypes.c_char * int(extent)).from_address(address)
        yield np.ndarray(shape, dtype, memory, strides=strides if size else None)
    assert next(remaining, None) is None


class Module:
    @record_call("cuda.Module.load")
    def load(self, cubin):
        self.signature = pickle.loads(cubin)

    @record_call("cuda.Module.get_function")
    def get_function(self, name):
        (kernel,) = (kernel for kernel in KERNELS if kernel.name == name)

        @record_call("cuda.Function.__call__")
        def launch(_, grid, block, args, shared_mem):
            STATE.launches.append(name)
            if STATE.launch_error is not None:
                raise STATE.launch_error
            assert block[0] in (32, 64, 128, 256, 512, 1024)
            arguments = list(rebuild_arguments(self.signature, args))
            for block_index in range(grid[0]):
                kernel.cpu((block_index, grid[0]), *arguments)

        return lambda *args, **kwargs: launch(None, *args, **kwargs)


def create_module(name, attributes):
    module = ModuleType(name)
    vars(module).update(attributes, __name__=name, __spec__=ModuleSpec(name, None))
    return module


def record_functions(prefix, **functions):
    return {name: record_call(prefix + name)(function) for name, function in functions.items()}


def create_cupy():
    pool = MemoryPool()
    vars(STATE).update(
        pool=pool,
        allocator=pool.malloc,
        math_mode=0,
        free_bytes=1 << 30,
        gpu_count=1,
        launch_error=None,
        launches=[],
        compilations=[],
    )
    runtime = record_functions(
        "cuda.runtime.",
        getDeviceCount=lambda: STATE.gpu_count,
        getDeviceProperties=lambda index: {"name": b"Stand-in"},
        runtimeGetVersion=lambda: 13_000,
    )
    cublas = record_functions(
        "cuda.cublas.",
        getMathMode=lambda handle: STATE.math_mode,
        setMathMode=lambda handle, mode: setattr(STATE, "math_mode", mode),
    )
    cuda = record_functions(
        "cuda.",
        Device=lambda: Device(),
        Stream=lambda **options: Stream(**options),
        Module=lambda: Module(),
        get_current_stream=lambda: Stream(),
        get_allocator=lambda: STATE.allocator,
        set_allocator=lambda allocator: setattr(STATE, "allocator", allocator),
        alloc_pinned_memory=lambda size: bytearray(size),
    )
    cuda |= {
        "MemoryPool": MemoryPool,
        "runtime": SimpleNamespace(**runtime),
        "cublas": SimpleNamespace(**cublas),
    }

    def copy_to_device(values, **options):
        return np.array(values, copy=None if isinstance(values, DeviceArray) else True, **options)

    array_functions = {name: getattr(np, name) for name in ("empty", "maximum", "minimum", "argsort")}
    array_functions["asarray"] = copy_to_device
    functions = record_functions(
        "",
        get_default_memory_pool=lambda: pool,
        **{name: return_device_arrays(function) for name, function in array_functions.items()},
    )
    return create_module("cupy", {**functions, "ndarray": DeviceArray, "cuda": SimpleNamespace(**cuda)})


def create_compiler():
    def compile_ptx(kernel, signature, block_size, capability):
        STATE.compilations.append((kernel.name, capability))
        return kernel.name

    def assemble_ptx(ptx, signature, capability):
        return BinaryKernel(ptx, pickle.dumps(signature))

    return create_module("gpusel_kernels.cuda", {"compile_ptx": compile_ptx, "assemble_ptx": assemble_ptx})


def install_stand_in(monkeypatch, cache_directory):
    """Replace CuPy and the CUDA compiler, and return the state of the pretended GPU."""
    namespace = wrap_namespace(array_api_compat.numpy)
    namespace["linalg"] = SimpleNamespace(**wrap_namespace(array_api_compat.numpy.linalg))
    modules = create_cupy(), create_module("array_api_compat.cupy", namespace), create_compiler()
    for module in modules:
        monkeypatch.setitem(sys.modules, module.__name__, module)
        package, _, name = module.__name__.rpartition(".")
        if package:
            monkeypatch.setattr(sys.modules[package], name, module, raising=False)
    monkeypatch.setattr(gpu, "_functions", {})
    monkeypatch.setattr(cuda_cache, "get_cache_directory", lambda: cache_directory)
    CALLS.clear()
    return STATE
