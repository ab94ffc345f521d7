"""boxops on CUDA tensors, beside torchvision's CUDA functions and d2l on the same card."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision

import boxops

from . import inputs, timing
from .timing import Case, close, same, same_set


def on_gpu(function):
    def entry(*arguments):
        moved = [
            torch.tensor(each, device="cuda") if hasattr(each, "shape") else each
            for each in arguments
        ]

        def call():
            result = function(*moved)
            torch.cuda.synchronize()
            return result

        return call

    return entry


def on_host(agree):
    def host(value):
        return tuple(map(host, value)) if isinstance(value, tuple) else value.cpu().numpy()

    return lambda ours, theirs: agree(host(ours), host(theirs))


def case(name, given, function, library, agree):
    peers = {library.__name__.partition(".")[0]: on_gpu(getattr(library, function))}
    return Case(
        f"`{function}`, {name}", given, on_gpu(getattr(boxops, function)), peers, on_host(agree)
    )


def cases():
    ops, source = torchvision.ops, inputs.Bundled()
    for count in 1000, 10_000, 100_000:
        given = [inputs.scattered(count, seed) for seed in range(3)]
        # On whole pixels the peer's fused multiply-adds and class shifts round nothing.
        given = [(boxes.round(), scores) for boxes, scores in given]
        yield case(f"{count:,} boxes", [(*each, 0.5) for each in given], "nms", ops, same)
        given = [(*each, (each[1] * count).round().astype(int) % 80, 0.5) for each in given]
        yield case(f"{count:,} boxes", given, "batched_nms", ops, same_set)
    given = [(inputs.scattered(10_000)[0], inputs.scattered(10_000, 1)[0])]
    iou = case("10,000 x 10,000", given, "box_iou", ops, close)
    # A copy reads and writes, so at the full bandwidth we would take half of its time.
    iou.peers["a copy of the result"] = lambda *_: on_gpu(torch.clone)(
        np.empty((10_000, 10_000), "f")
    )
    yield iou

    from d2l import torch as d2l  # only here, so that a machine without it still times the rest

    anchors, random = inputs.tiny_ssd_anchors(), np.random.default_rng(0)
    yield case("batch 32", [(anchors, source.labels(8, 32))], "multibox_target", d2l, close)
    anchors = anchors[:, ::4]
    count = anchors.shape[1]
    # d2l's sort is unstable, so no two anchors share their best score.
    scores = np.zeros((32, 91, count), "f")
    scores[:, random.integers(1, 91, count), np.arange(count)] = (
        random.permutation(count) + 1
    ) / count
    given = [(scores, random.standard_normal((32, 4 * count), "f"), anchors)]
    yield case("batch 32", given, "multibox_detection", d2l, close)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each contestant of a case")
    parser.add_argument("--output", type=Path, default=Path("build/gpu.json"))
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    print(f"On {torch.cuda.get_device_name()}, waiting for the device after each call.")
    results = [timing.run(each, options.seconds) for each in cases()]
    record = {"gpu": {"processor": torch.cuda.get_device_name(), "cases": results}}
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(json.dumps(record, indent=1) + "\n")
    return not all(each["agrees"] for each in results)


if __name__ == "__main__":
    sys.exit(main())
