"""The Numba backend. It trusts the dtypes and shapes of its aligned NumPy arrays.

They are C-contiguous, except that `map_boxes` takes rows with gaps between them, and `converted`,
`screen`, `take_rows`, `assemble_masks` and `nms_per_class` take any strides.
"""

from .assign import assign, targets
from .assign.atss import atss
from .assign.blocks import are_objects
from .assign.encoding import matched_rows
from .assign.fcos import fcos
from .assign.hungarian import hungarian
from .assign.max_iou import max_iou
from .assign.simota import simota
from .assign.task_aligned import task_aligned
from .conversion import converted
from .filters import hard_negatives, large_enough
from .geometry.clustering import refine_shapes
from .geometry.distances import cells, distribution_mean, distribution_of
from .geometry.gradients import map_with_gradients
from .geometry.grid import anchor_grid
from .geometry.masks import mask_bounds
from .geometry.pairwise import pairwise
from .geometry.rotated import rotated_overlap
from .geometry.rowwise import map_boxes, map_rotated
from .nms import nms, padded_nms
from .nms.adaptive import adaptive_nms
from .nms.matrix import matrix_decay
from .nms.merging import fuse, kept_means
from .nms.multibox import detections
from .nms.per_class import nms_per_class
from .nms.soft import soft_nms
from .prototypes import assemble_masks
from .ranking import rank
from .screening import are_probabilities, screen, take_rows
from .spatial.groups import join
from .spatial.pairing import best_pairs, few_pairs, greedy_pairs
from .spatial.shapes import shapes_of
from .spatial.sparse import as_runs, in_row_order, search_pairs
