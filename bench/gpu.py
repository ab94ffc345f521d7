"""boxops on CUDA tensors, beside torchvision's CUDA functions and d2l on the same card."""

import argparse
import sys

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


def case(name, target, given, function, library, agree):
    peer, title = on_gpu(getattr(library, function)), library.__name__.partition(".")[0]
    ours = on_gpu(getattr(boxops, function))
    return Case(f"{function}, {name}", target, given, ours, {title: peer}, title, on_host(agree))


def cases():
    ops, source = torchvision.ops, inputs.Generated()
    for count, target in (1000, 2), (10_000, 2), (100_000, 10):
        given = [inputs.scattered(count, seed) for seed in range(3)]
        # On whole pixels the peer's fused multiply-adds and class shifts round nothing.
        given = [(boxes.round(), scores) for boxes, scores in given]
        yield case(f"{count:,} boxes", target, [(*each, 0.5) for each in given], "nms", ops, same)
        given = [(*each, (each[1] * count).round().astype(int) % 80, 0.5) for each in given]
        yield case(f"{count:,} boxes", target, given, "batched_nms", ops, same_set)
    given = [(inputs.scattered(10_000)[0], inputs.scattered(10_000, 1)[0])]
    yield case("10000x10000", 5, given, "box_iou", ops, close)

    from d2l import torch as d2l  # only here, so that a machine without it still times the rest

    anchors = inputs.tiny_ssd_anchors()
    yield case("batch 32", 50, [(anchors, source.labels(8, 32))], "multibox_target", d2l, close)
    probabilities, offsets, anchors = inputs.without_ties(source.heads()[0])
    given = [(probabilities.repeat(32, axis=0), offsets.repeat(32, axis=0), anchors)]
    yield case("batch 32", 50, given, "multibox_detection", d2l, close)


def bandwidth_share(seconds):
    """Bytes that a large box_iou writes in a second, over those that a copy reads and writes."""
    boxes, matrix = inputs.scattered(10_000)[0], torch.empty(10_000, 10_000).numpy()
    calls = {
        "boxops": [on_gpu(boxops.box_iou)(boxes, boxes)],
        "copy": [on_gpu(torch.clone)(matrix)],
    }
    times = timing.measure(calls, seconds)
    return times["copy"] / (2 * times["boxops"])


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each contestant of a case")
    seconds = parser.parse_args().seconds
    if not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    print(f"On {torch.cuda.get_device_name()}, waiting for the device after each call.\n")
    agreed = timing.report(cases(), seconds, verbose=False)
    print(f"\nbox_iou reaches {bandwidth_share(seconds):.0%} of copy bandwidth (target 70%).")
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
