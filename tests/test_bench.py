"""The benchmark leaves nothing out, and its cases run."""

import inspect

import boxops

from .libraries import need

NOT_COMPUTING = {"bbox_to_rect", "show_bboxes", "warmup", "get_num_threads", "set_num_threads"}


def test_every_function_that_computes_has_a_case():
    public = {
        function
        for module in (boxops, boxops.heads, boxops.dropin)
        for name in set(module.__all__) - NOT_COMPUTING
        if inspect.isfunction(function := getattr(module, name))
    }
    public |= {boxops.Resize.to_image, boxops.Resize.to_input}
    assert {job.function for job in need("bench.sweep.jobs").JOBS} == public
