"""Autograd, and the transforms of torch and JAX."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxops

from . import calls
from .calls import BOXES, SCORES
from .libraries import need, needs_numba

each_function = pytest.mark.parametrize("function", calls.DIFFERENTIABLE)


def smooth_case(function):
    """The function of its arrays alone, and arrays moved off the kinks that whole numbers hit."""
    random, given = np.random.default_rng(0), calls.ALL[function]
    arrays = [
        a[:5] + random.uniform(0.1, 0.5, a[:5].shape) for a in given if isinstance(a, np.ndarray)
    ]
    return lambda *moved: function(*moved, *given[len(arrays) :]), arrays


@each_function
def test_gradcheck(torch, function):
    call, arrays = smooth_case(function)
    if "complete" in function.__name__:  # its weight is held constant, so squares cancel it
        arrays = [np.hstack([a[:, :2], a[:, :2] + a[:, 2:3]]) for a in arrays]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    assert torch.autograd.gradcheck(call, tensors, check_forward_ad=True)


@pytest.mark.slow
@each_function
def test_jax_has_the_same_gradients_under_jit(torch, function):
    jax = need("jax")
    call, arrays = smooth_case(function)
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    call(*tensors).sum().backward()
    with jax.enable_x64(True):
        gradients = jax.jit(jax.grad(lambda given: call(*given).sum()))(arrays)
    for gradient, tensor in zip(gradients, tensors, strict=True):
        assert_allclose(gradient, tensor.grad, atol=1e-9)


@pytest.mark.slow
@each_function
def test_gradients_are_finite_at_empty_boxes(torch, function):
    jax = need("jax")
    call, arrays = smooth_case(function)
    empty = np.float32([[0, 0, 0, 0], [1, 1, 1, 5], [1, 1, 5, 1], [5, 5, 1, 1], [0, 0, 2, 2]])
    arrays = [np.tile(empty, 2)[:, : array.shape[1]] for array in arrays]
    tensors = [torch.tensor(each, requires_grad=True) for each in arrays]
    call(*tensors).sum().backward()
    assert all(tensor.grad.isfinite().all() for tensor in tensors)
    assert np.isfinite(jax.grad(lambda given: call(*given).sum())(arrays)[-1]).all()


@pytest.mark.slow
@each_function
@pytest.mark.filterwarnings("ignore")
def test_torch_transforms_see_the_computation(torch, function):
    call, arrays = smooth_case(function)
    tensors, expected = [torch.tensor(array) for array in arrays], call(*arrays)
    assert_allclose(torch.vmap(call)(*(tensor[None] for tensor in tensors))[0], expected)
    traced = torch.jit.trace(call, [tensor * 2 for tensor in tensors])
    assert_allclose(traced(*tensors), expected)
    torch.compiler.reset()
    assert_allclose(torch.compile(call, fullgraph=True, backend="eager")(*tensors), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_compiled_model_may_make_anchors_and_select(torch):
    def model(features, scores):
        anchors = boxops.multibox_prior(features, [0.5], [1])[0]
        return anchors[boxops.nms(anchors, scores + 1, 0.1)]

    given = torch.zeros(2, 3, 4), torch.tensor(SCORES)
    assert_array_equal(torch.compile(model, backend="eager")(*given), model(*given))


@pytest.mark.filterwarnings("ignore")
def test_anchors_can_be_traced(torch):
    def anchors(features):
        return boxops.multibox_prior(features, [0.5], [1]) + features.sum()

    features = torch.zeros(1, 8, 2, 3)
    assert_array_equal(torch.jit.trace(anchors, features)(features), anchors(features))


@pytest.mark.slow
def test_selection_needs_values(torch):
    jax = need("jax")
    with pytest.raises(TypeError, match=r"boxes has no values under jax\.jit"):
        jax.jit(boxops.matrix_nms)(BOXES, SCORES)
    with pytest.raises(TypeError, match=r"boxes has no values under torch\.export"):
        boxops.remove_small_boxes(torch.ones(2, 4, device="meta"), 1)
    with pytest.raises(TypeError, match="boxes has no values under torch"):
        torch.vmap(lambda *given: boxops.nms(*given, 0.5))(torch.ones(1, 2, 4), torch.ones(1, 2))


def test_selection_works_inside_grad(torch):
    def kept_total(boxes):
        return boxes[boxops.nms(boxes, boxes[:, 0], 0.1)].sum()

    expected = sorted(boxops.nms(BOXES, BOXES[:, 0], 0.1))
    for gradient in (
        need("jax").grad(kept_total)(BOXES),
        torch.func.grad(kept_total)(torch.tensor(BOXES)),
    ):
        assert np.flatnonzero(np.asarray(gradient)[:, 0]).tolist() == expected


@pytest.mark.parametrize("kind", ["generalized", "distance", "complete"])
def test_the_losses_turn_inverted_predictions_round(torch, kind):
    starts = [[0.6, 0.35, 0.4, 0.65], [0.6, 0.6, 0.4, 0.4], [0.9, 0.1, 0.1, 0.9], [0.2, 0, 0, 0.2]]
    boxes, target = torch.tensor(starts, requires_grad=True), torch.tensor([0.3, 0.3, 0.7, 0.7])
    loss, optimizer = getattr(boxops, f"{kind}_box_iou_loss"), torch.optim.Adam([boxes], 0.01)
    assert_allclose(loss(np.float32(starts), target.numpy()), loss(boxes, target).detach(), 1e-6)
    for _ in range(300):
        optimizer.zero_grad()
        loss(boxes, target, "sum").backward()
        optimizer.step()
    assert (boxes - target).abs().max() < 0.02


each_loss = pytest.mark.parametrize(
    "loss",
    [boxops.generalized_box_iou_loss, boxops.distance_box_iou_loss, boxops.complete_box_iou_loss],
)


@needs_numba
@each_loss
@pytest.mark.parametrize("shapes", [[(999, 4)] * 2, [(9, 1, 4), (7, 4)], [(4,)] * 2, [(0, 4)] * 2])
@pytest.mark.parametrize("eps", [0.0, 0.01])
def test_the_loss_kernel_has_the_gradients_of_autograd(torch, random, dtype, loss, shapes, eps):
    if torch.func.grad(lambda x: x.clamp_min(0))(torch.zeros(())):
        pytest.skip("this torch takes another slope at the edge of a clamp")
    # Small whole numbers give ties, and empty and inverted boxes.
    pair = [torch.tensor(random.integers(0, 5, shape).astype(dtype)) for shape in shapes]
    expected, pull_back = torch.func.vjp(lambda *given: loss(*given, eps=eps), *pair)
    weights = torch.tensor(random.random(expected.shape).astype(dtype))
    found = loss(*(each.requires_grad_() for each in pair), eps=eps)
    assert type(found.grad_fn).__name__ == "_LossBackward"
    tolerance = 100 * np.finfo(dtype).eps
    assert_allclose(found.detach(), expected, atol=tolerance)
    gradients = torch.autograd.grad(found, pair, weights)
    for gradient, plain in zip(gradients, pull_back(weights), strict=True):
        assert_allclose(gradient, plain.detach(), atol=tolerance)


@each_loss
def test_the_losses_have_second_derivatives(torch, loss):
    call, arrays = smooth_case(loss)
    boxes, targets = map(torch.tensor, arrays)

    def total(boxes):
        return call(boxes, targets).square().sum()

    expected = torch.func.jacrev(torch.func.grad(total))(boxes)
    assert_allclose(torch.autograd.functional.hessian(total, boxes), expected, atol=1e-9)
