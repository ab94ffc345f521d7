"""mmdetection's assigners, loaded from its own files without the mmcv that the package demands."""

import importlib.util
import sys
import types
import warnings
from pathlib import Path
from unittest import mock


class Instances(types.SimpleNamespace):
    def __contains__(self, name):
        return hasattr(self, name)


def _load(path, **stand_ins):
    package = importlib.util.find_spec("mmdet")
    if package is None:
        raise ModuleNotFoundError("pip install --no-deps mmdet")
    root = Path(package.origin).parent
    spec = importlib.util.spec_from_file_location(f"assigners.{Path(path).stem}", root / path)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, stand_ins):
        spec.loader.exec_module(module)
    return module


def _assigner(file, name):
    import torch  # noqa: F401 (it must not be first imported among the stand-ins)

    overlaps = _load("structures/bbox/bbox_overlaps.py").bbox_overlaps
    registry = mock.Mock(register_module=lambda: lambda cls: cls, build=lambda _: overlaps)
    stand_ins = dict.fromkeys(
        ["mmengine", "mmengine.structures", "mmdet", "assigners"], mock.Mock()
    )
    stand_ins |= {
        "mmdet.registry": mock.Mock(TASK_UTILS=registry),
        "mmdet.utils": mock.Mock(ConfigType=dict),
        "assigners.base_assigner": mock.Mock(BaseAssigner=object),
        "assigners.assign_result": mock.Mock(AssignResult=lambda _, found, *__, labels: found - 1),
    }
    return getattr(_load(f"models/task_modules/assigners/{file}.py", **stand_ins), name)


_atss = _assigner("atss_assigner", "ATSSAssigner")(topk=9)
_simota = _assigner("sim_ota_assigner", "SimOTAAssigner")()


def _objects(labels):
    return Instances(bboxes=labels[:, 1:], labels=labels[:, 0].long())


def atss(labels, anchors, level_sizes):
    return _atss.assign(Instances(priors=anchors), level_sizes, _objects(labels))


def simota(labels, boxes, scores, priors):
    with warnings.catch_warnings(action="ignore"):
        return _simota.assign(
            Instances(bboxes=boxes, scores=scores, priors=priors), _objects(labels)
        )
