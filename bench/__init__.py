"""The benchmark: `python -m bench` measures, and `python -m bench.report` publishes."""

import os
import sys

# Some peers report their use over the network unless told otherwise before they load.
os.environ |= {"YOLO_OFFLINE": "true", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
sys.modules.setdefault("openvino_telemetry", None)  # an import of it then fails
