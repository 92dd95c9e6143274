import pytest
import torch
from nerflab.backend.compute.launch import Device
from nerflab.backend.methods.fast import decoder
from nerflab.backend.methods.fast.frame_renderer import blank_traces
from nerflab.backend.methods.fast.kernels import layout as at
from nerflab.backend.methods.fast.kernels import shading
from nerflab.backend.methods.fast.kernels.rmsprop import update_lines
from nerflab.backend.methods.fast.muon import orthogonalised
from nerflab.backend.methods.fast.train_step import blank_gradient

CPU = Device(threads=2)


@pytest.mark.parametrize(("seed", "glaze"), [(0, 0.0), (1, 0.0), (2, 10.0)])
def test_loss_and_grads_through_the_decoder_match_autograd(seed, glaze):
    torch.manual_seed(seed)
    count, traces = 200, blank_traces(CPU, 200)
    traces.features.normal_()[:, at.OPACITY].uniform_()
    rays, targets = torch.zeros(count, at.RAY_COLUMNS), torch.rand(count, at.TARGET_COLUMNS)
    direction = torch.nn.functional.normalize(torch.randn(count, 3))
    rays[:, at.VIEW : at.VIEW + 3] = direction
    cameras, corrections = torch.arange(count).int(), 0.1 * torch.randn(count, at.CORRECTIONS)
    weights = 0.3 * torch.randn(decoder.weight_count(at.DECODER_INPUTS, 16))
    network = decoder.Decoder(CPU, weights, 16, count)

    inputs, grads = torch.zeros(count, at.DECODER_INPUTS), torch.zeros(count, at.FEATURES)
    output_grads, camera_grads = (
        torch.zeros(count, at.DECODER_OUTPUTS),
        torch.zeros_like(corrections),
    )
    losses, uniforms = torch.zeros(count), torch.zeros(at.UNIFORMS)
    uniforms[at.DEPTH_UNIT], uniforms[at.GLAZE] = 1, glaze
    CPU.run(shading.encode, count, rays, traces, inputs)
    outputs, input_grads = torch.zeros_like(output_grads), torch.zeros_like(inputs)
    network.forward(inputs, outputs)
    CPU.run(
        shading.compute_loss, count, rays, uniforms, traces, outputs, targets, cameras, corrections,
        camera_grads, output_grads, grads, losses,
    )  # fmt: skip
    network.backward(output_grads, input_grads)
    CPU.run(shading.encode_backward, count, traces, inputs, input_grads, grads)

    features, gains = (
        traces.features.clone().requires_grad_(),
        corrections[:, :3].clone().requires_grad_(),
    )
    opacity, alpha = features[:, at.OPACITY, None], targets[:, 3:4]
    encoded = torch.cat([features / (opacity + 0.05), inputs[:, at.FEATURES :]], dim=1)
    value, gate, middle, last = decoder.matrices(weights.requires_grad_(), 16)
    logits = (((encoded @ value).relu() * (encoded @ gate)) @ middle).relu() @ last
    level, power = logits[:, :3].sigmoid(), logits[:, at.GLAZE_OUTPUT, None]
    boost = glaze * (power + (power.clamp(-20, 6) - power).detach()).exp()
    opacity = opacity * (1 + boost) / (1 + opacity * boost)
    colour = (level * 1.02 - 0.01) * (1 + gains)
    background, trust = targets[:, at.BACKGROUND : at.BACKGROUND + 3], targets[:, at.ALPHA_TRUST]
    error = background.lerp(colour, opacity) - background.lerp(targets[:, :3], alpha)
    expected = error.square().sum(dim=1) + 4 * trust * (opacity - alpha).square()[:, 0]
    total = (expected * targets[:, at.IMPORTANCE_WEIGHT]).sum()
    # The way back from saturation has a slope of at least 0.01.
    (pull,) = torch.autograd.grad(total, level, retain_graph=True)
    extra = pull * (pull * logits[:, :3] > 0) * (0.01 - level * (1 - level)).clamp(min=0)
    (total + (extra.detach() * logits[:, :3]).sum()).backward()

    close = {"atol": 2e-3, "rtol": 1e-3}
    torch.testing.assert_close(
        inputs[:, at.FEATURES + 4 : at.FACING : 6], (direction * torch.pi).sin(), **close
    )
    torch.testing.assert_close(
        network.weight_grads / decoder.WEIGHT_GRAD_SCALE, weights.grad, **close
    )
    torch.testing.assert_close(losses, expected, **close)
    torch.testing.assert_close(grads, features.grad, **close)
    torch.testing.assert_close(camera_grads[:, :3], gains.grad, **close)


def test_the_sparse_update_is_rmsprop_on_the_values_with_a_gradient():
    torch.manual_seed(0)
    values, moments = torch.randn(300, at.LINE), torch.rand(300, at.LINE) + 0.1
    grads = torch.randn(300, at.LINE) * (torch.rand(300, at.LINE) < 0.1)
    gradient, uniforms = blank_gradient(CPU, values), torch.zeros(at.UNIFORMS)
    gradient.values.copy_(grads)
    gradient.touched.copy_(grads.any(dim=1))
    uniforms[at.LR_SCALE] = 0.5

    expected = values.clone().requires_grad_()
    outside = torch.optim.RMSprop([expected], lr=0.1, alpha=0.95, eps=0)
    outside.state[expected] = {"step": torch.tensor(1.0), "square_avg": moments.clone()}
    expected.grad = grads
    outside.step()
    squares = torch.where(grads != 0, outside.state[expected]["square_avg"], moments)

    tuning = torch.tensor([[0.2], [0.05], [0.0], [0.0]]).repeat(1, at.LINE)
    CPU.run(update_lines, 5, values, gradient, moments, tuning, uniforms, 70)
    torch.testing.assert_close(values, expected.detach())
    torch.testing.assert_close(moments, squares)
    assert not gradient.values.any()
    assert not gradient.touched.any()


@pytest.mark.parametrize("seed", range(3))
def test_muon_keeps_the_singular_vectors_and_levels_their_values(seed):
    gradients = torch.randn(2, 40, 64, generator=torch.manual_seed(seed)) * 10.0 ** (3 * seed - 3)
    left, _, right = torch.linalg.svd(gradients, full_matrices=False)
    values = left.mT @ orthogonalised(gradients) @ right.mT
    levelled = values.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(values, levelled.diag_embed(), atol=1e-3, rtol=0)
    assert levelled.min() > 0.6 and levelled.max() < 1.25
