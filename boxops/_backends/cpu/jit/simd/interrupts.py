"""Letting Ctrl-C into a running kernel."""

from llvmlite import ir
from numba import types

from ..numba_internals import cgutils
from .lanes import Emitter, primitive

# Steps of some nanoseconds each. A check takes the GIL, for which a kernel may wait 5 ms.
STEPS_BETWEEN_CHECKS = 2**23


@primitive(lambda steps: types.int64)
def check_interrupt(emit: Emitter) -> ir.Value:
    """Use as `steps = check_interrupt(steps + work)`. Now and then it calls `stop_if_abandoned`."""
    builder, steps = emit.builder, emit.operand(0, types.int64)
    due = builder.icmp_signed(">", steps, steps.type(STEPS_BETWEEN_CHECKS))
    with builder.if_then(due, likely=False):
        python = emit.context.get_python_api(builder)
        lock = python.gil_ensure()
        name = emit.context.insert_const_string(builder.module, "boxops._backends.threadpool")
        module = emit.call("PyImport_ImportModule", python.pyobj, name)
        result = python.call_method(module, "stop_if_abandoned")
        python.decref(module)
        python.decref(result)
        python.gil_release(lock)
        with builder.if_then(cgutils.is_null(builder, result)):
            emit.context.call_conv.return_exc(builder)
    return builder.select(due, steps.type(0), steps)
