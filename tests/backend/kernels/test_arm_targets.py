"""Every CPU kernel becomes machine code for 64-bit Arm. `tools/arm_python.sh` can also run it."""

import re

import numba
import pytest
from llvmlite import binding as llvm
from nerflab.backend.compute import launch
from nerflab.backend.methods.fast.kernels.marching import march

# What every C library has. Numba's JIT would not find a helper of the compiler's own.
LIBRARY_CALLS = {"atan2f", "ceilf", "cosf", "logf", "sinf", "memcpy", "memset", "bzero"}
LIBRARY_CALLS |= {"sincosf", "sincosf_stret"}  # on Linux, and on macOS


def portable_ir(kernel, arguments):
    """The kernel's loop as Numba keeps it for linking, with nothing of the host's processor."""
    signature = numba.int64, numba.int64, numba.typeof(arguments)
    compiled = launch._loop_over(kernel).overloads[signature]
    module = compiled.library._get_module_for_linking().clone()
    for function in module.functions:
        if not function.is_declaration:
            is_loop = function.name == compiled.fndesc.mangled_name
            function.linkage = "external" if is_loop else "internal"
    return re.sub(r'"(target|tune)-(cpu|features)"="[^"]*"', "", str(module))


@pytest.mark.parametrize(
    ("triple", "cpu"),
    [("aarch64-unknown-linux-gnu", "generic"), ("arm64-apple-macosx", "apple-m1")],
)
def test_every_kernel_compiles_for_arm(kernel_calls, triple, cpu):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu)
    for kernel, calls in kernel_calls.items():
        module = llvm.parse_assembly(portable_ir(kernel, calls[0][1]))
        module.triple, module.data_layout = triple, str(machine.target_data)
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()  # drops the wrappers that Python calls
        passes.run(module, builder)
        module.verify()
        assembly = machine.emit_assembly(module)
        assert f"loop_{kernel.__name__}" in assembly
        called = set(re.findall(r"^\s+bl\s+(\S+)", assembly, re.MULTILINE))
        outside = {name.lstrip("_") for name in called if f"{name}:" not in assembly}
        assert outside <= LIBRARY_CALLS, kernel.__name__
        if kernel is march:
            assert re.search(r"fmla\S*\s.*\.4s|fmla\.4s", assembly) and "prfm" in assembly
