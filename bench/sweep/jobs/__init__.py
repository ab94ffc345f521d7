"""For each public function that computes: its inputs, their sizes, and its peers."""

from . import deployment, geometry, suppression, targets

JOBS = [
    *geometry.geometry_jobs(),
    *geometry.overlap_jobs(),
    *geometry.coding_jobs(),
    *suppression.suppression_jobs(),
    *suppression.tiles_jobs(),
    *targets.anchors_jobs(),
    *targets.training_jobs(),
    *deployment.heads_jobs(),
    *deployment.stand_ins_jobs(),
]
