"""The ray caster, the D435i model and PIE's depth preparation in torch, for a GPU. Tests hold it to the CPU's form."""

import torch
from torch import Tensor

from policies.pie.layout import FAR_M, IMAGE
from policies.training.camera import Shots
from twin.depth import BASELINE_M, STOCK_ASPECT, STOCK_WIDTH_PX

_NEAR_M, _HOLE_PX = 0.01, 2
_HORIZON_M = 1.2 * FAR_M
"""Boxes beyond it read as far, noise included."""


def prepared_frames(shots: Shots[Tensor]) -> Tensor:
    metres = as_d435i(cast_rays(shots), shots.lens)
    return torch.where(metres > 0, metres.clamp(max=FAR_M), FAR_M) / FAR_M - 0.5


def cast_rays(shots: Shots[Tensor]) -> Tensor:
    eye, axes, boxes, lens = shots
    edge = (lens[:, 0].deg2rad() / 2).tan()
    world_from_box, half = boxes[..., 6:].unflatten(-1, (3, 3)), boxes[..., 3:6]
    # Sums of products, since a GPU's matrix product keeps too few digits.
    start = (world_from_box * (eye[:, None] - boxes[..., :3])[..., None]).sum(-2)
    forward, left, up = (world_from_box[..., None] * axes[:, None, :, None]).sum(-3).unbind(-1)
    left, up = left * edge[:, None, None], up * (edge / STOCK_ASPECT)[:, None, None]

    across, down = forward * edge[:, None, None] ** 2, forward * (edge / STOCK_ASPECT)[:, None, None] ** 2
    inwards = torch.stack([across + left, across - left, down + up, down - up, -forward])
    reach = (inwards.abs() * half - inwards * start).sum(-1)
    robot, box = ((reach[:4] > 0).all(0) & (reach[4] > -_HORIZON_M)).nonzero(as_tuple=True)

    start, half, forward, left, up = (part[robot, box].T[..., None, None] for part in (start, half, forward, left, up))
    rows, columns = (1 - (2 * torch.arange(size, device=eye.device) + 1) / size for size in IMAGE)
    pace = ((forward + up * rows[:, None]) + left * columns).reciprocal_()
    first, second = pace * (-start - half), pace.mul_(half - start)
    enter, leave = torch.minimum(first, second).amax(0), torch.maximum(first, second).amin(0)
    depth = torch.where((enter > _NEAR_M) & (enter <= leave), enter, torch.inf)
    images = eye.new_full((len(eye), *IMAGE), torch.inf)
    return images.scatter_reduce_(0, robot[:, None, None].expand_as(depth), depth, "amin")


def as_d435i(images: Tensor, lens: Tensor) -> Tensor:
    count, height, width = images.shape
    fov_deg, noise_px, hole_share, min_range = lens.T[..., None, None]
    gain = STOCK_WIDTH_PX / 2 / (fov_deg.deg2rad() / 2).tan() * BASELINE_M
    disparity = gain / images
    in_right_image = (torch.arange(width, device=images.device) + 0.5) * STOCK_WIDTH_PX / width - disparity
    covered_from = in_right_image.flip(-1).cummin(-1).values.flip(-1)
    blind = (in_right_image < 0) | (in_right_image > covered_from) | (images < min_range)
    holes = torch.rand(count, height // _HOLE_PX + 1, width // _HOLE_PX + 1, device=images.device) < hole_share
    holes = holes.repeat_interleave(_HOLE_PX, 1).repeat_interleave(_HOLE_PX, 2)[:, :height, :width]
    noisy = disparity + noise_px * torch.randn_like(images)
    return torch.where((disparity > 0) & (noisy > 0) & ~holes & ~(blind & (min_range > 0)), gain / noisy, 0)
