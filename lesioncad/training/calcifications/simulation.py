"""Synthetic calcifications and their mimics, for batches of patches (N, 1, size, size) with pixels of PIXEL_MM.

Every function returns contrast in units of the local noise, to be scaled and added by the caller.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lesioncad.training.calcifications.network import PIXEL_MM
from lesioncad.training.mammo.sampling import BatchRandom, blur_box, draw_rotated_coordinates, draw_smooth_noise

_MAX_CLUSTER_COUNT, _MAX_SINGLE_COUNT = 60, 12
_WINDOW_RADIUS = 8  # pixels that a particle is drawn on


class Particles(NamedTuple):
    positions: Tensor  # (N, P, 2) as (column, row)
    diameters_mm: Tensor  # (N, P)
    heights: Tensor  # (N, P); 0 in an unused slot


def draw_clusters(patches: Tensor) -> Particles:
    """Return one cluster of 5 to 60 particles a patch: round or elongated, and sometimes in clumps."""
    cluster, particle = BatchRandom(patches, (1,)), BatchRandom(patches, (_MAX_CLUSTER_COUNT,))
    count = cluster.draw_log_uniform(5.01, _MAX_CLUSTER_COUNT).floor()
    radius = (cluster.draw_log_uniform(0.45, 1.8) * count.sqrt()).clamp(1.2, 11) / PIXEL_MM
    points = torch.polar(radius * particle.draw_uniform(0, 1) ** 0.6, particle.draw_uniform(0, 2 * math.pi))
    clumps = points[:, :4].repeat(1, _MAX_CLUSTER_COUNT // 4) + 0.4 * points.roll(5, 1)
    points = torch.where(cluster.draw_bernoulli(0.3) * particle.draw_bernoulli(0.7) > 0, clumps, points)
    elongation = cluster.draw_log_uniform(1, 1.9)
    points = torch.complex(points.real * elongation, points.imag / elongation)
    points = points * torch.polar(torch.ones_like(count), cluster.draw_uniform(0, math.pi))
    size = patches.shape[-1]
    positions = torch.view_as_real(points) + size * BatchRandom(patches, (1, 2)).draw_uniform(0.05, 0.95)
    diameters = (cluster.draw_log_uniform(0.18, 0.55) * particle.draw_normal(0.3).exp()).clamp(0.1, 1)
    # The fewer the particles, the clearer they must be to count as a cluster.
    heights = cluster.draw_log_uniform(4, 22) * (1 + 3 / count) * (diameters / 0.3) ** 0.4
    is_used = torch.arange(_MAX_CLUSTER_COUNT, device=patches.device) < count
    return Particles(positions, diameters, heights * particle.draw_normal(0.25).exp() * is_used)


def draw_scattered_particles(patches: Tensor) -> Particles:
    """Return up to a few single calcifications a patch, some of them in pairs. They are no cluster."""
    patch, particle = BatchRandom(patches, (1,)), BatchRandom(patches, (_MAX_SINGLE_COUNT,))
    vector = BatchRandom(patches, (_MAX_SINGLE_COUNT, 2))
    positions = vector.draw_uniform(0, patches.shape[-1] - 1)
    positions[:, 1::4] = positions[:, ::4] + vector.draw_normal(1.5 / PIXEL_MM)[:, ::4]
    count = (patch.draw_uniform(-0.6, 1).clamp(min=0) ** 2 * 9).round()
    is_used = torch.arange(_MAX_SINGLE_COUNT, device=patches.device) < count
    return Particles(positions, particle.draw_log_uniform(0.15, 1), particle.draw_log_uniform(5, 30) * is_used)


def render_particles(patches: Tensor, particles: Particles, source_pixel_mm: Tensor) -> Tensor:
    """Draw each particle as an elliptical bump, blurred as by a detector with pixels of `source_pixel_mm` (N,)."""
    random = BatchRandom(patches, (particles.heights.shape[1], 1, 1))
    blur_mm = torch.hypot(BatchRandom(patches).draw_uniform(0.035, 0.07), 0.4 * source_pixel_mm.view(-1, 1, 1, 1))
    sigma_mm, stretch = particles.diameters_mm[..., None, None] / 3.6, random.draw_uniform(0, 1) ** 3 * 1.5 + 1
    length, width = torch.hypot(sigma_mm * stretch, blur_mm), torch.hypot(sigma_mm / stretch.sqrt(), blur_mm)
    window = torch.arange(-_WINDOW_RADIUS, _WINDOW_RADIUS + 1, device=patches.device)
    x, y = particles.positions[..., None, None].unbind(2)
    columns, rows = x.round() + window, y.round() + window[:, None]
    angle = random.draw_uniform(0, math.pi)
    u = ((columns - x) * angle.cos() + (rows - y) * angle.sin()) * PIXEL_MM / length
    v = ((rows - y) * angle.cos() - (columns - x) * angle.sin()) * PIXEL_MM / width
    steepness = 1 + random.draw_uniform(0, 0.7) * (sigma_mm / length).clamp(max=1) ** 2
    values = particles.heights[..., None, None] * (-((0.5 * (u**2 + v**2)) ** steepness)).exp()
    return _scatter_pixels(patches, columns, rows, values, 1)


def render_particle_cells(patches: Tensor, particles: Particles, stride: int) -> Tensor:
    """Return 1 in each cell of `stride` pixels that holds a particle's center."""
    x, y = (particles.positions + 0.5).unbind(2)
    return _scatter_pixels(patches, x, y, (particles.heights > 0).float(), stride).clamp(max=1)


def render_vessels(patches: Tensor) -> Tensor:
    """Draw an artery whose two walls, and sometimes the lumen between them, are calcified in patches."""
    random = BatchRandom(patches)
    _, across = _draw_curve_coordinates(patches)
    radius, distance = random.draw_uniform(0.3, 1.3), across.abs()
    wall = (-0.5 * ((distance - radius) / random.draw_uniform(0.08, 0.2)) ** 2).exp()
    lumen = torch.sigmoid((radius - distance) / 0.08)
    size = patches.shape[-1]
    flecks = torch.lerp(
        draw_smooth_noise(patches, size // 3), draw_smooth_noise(patches, size // 7), random.draw_uniform(0, 1)
    )
    crust = (2 * flecks + random.draw_uniform(-0.5, 0.9)).clamp(min=0)
    crust = crust * (draw_smooth_noise(patches, 8) + random.draw_uniform(0.2, 1.2)).clamp(0, 1)
    calcium = random.draw_log_uniform(3, 14) * crust * (wall + random.draw_uniform(0, 0.6) * lumen)
    return calcium + random.draw_uniform(0.5, 4) * lumen


def render_coarse_calcifications(patches: Tensor) -> Tensor:
    """Draw a benign lump, eggshell or popcorn calcification of 1.5 to 9 mm."""
    random = BatchRandom(patches)
    u, v = _draw_coordinates_mm(patches)
    radius, size = random.draw_log_uniform(0.75, 4), patches.shape[-1]
    distance = torch.hypot(u / random.draw_uniform(1, 1.5), v) / radius
    distance = distance * (1 + random.draw_uniform(0, 0.35) * draw_smooth_noise(patches, size // 12)).clamp(min=0.4)
    inside = torch.sigmoid((1 - distance) * radius / 0.07)
    shell = 1 - random.draw_bernoulli(0.3) * 0.8 * (1 - distance**2).clamp(min=0).sqrt()
    texture = 1 + random.draw_uniform(0, 0.3) * draw_smooth_noise(patches, size // 4)
    return random.draw_log_uniform(8, 60) * inside * shell * texture


def render_lines(patches: Tensor) -> Tensor:
    """Draw a ligament, hair, scratch, wire or clip."""
    random = BatchRandom(patches)
    along, across = _draw_curve_coordinates(patches)
    profile = (-0.5 * (across / random.draw_log_uniform(0.05, 0.3)) ** 2).exp()
    profile = profile * torch.sigmoid((random.draw_log_uniform(1.2, 20) - along.abs()) / 0.15)
    unevenness = 1 + random.draw_uniform(0, 0.25) * draw_smooth_noise(patches, patches.shape[-1] // 6)
    return random.draw_log_uniform(2, 40) * profile * unevenness


def render_edges(patches: Tensor) -> Tensor:
    """Draw a step, as at an implant, a device, a paddle or a skin fold."""
    random = BatchRandom(patches)
    _, across = _draw_curve_coordinates(patches)
    return random.draw_log_uniform(5, 50) * (torch.sigmoid(across / random.draw_log_uniform(0.005, 0.15)) - 0.2)


def render_dust(patches: Tensor) -> Tensor:
    """Draw single bright pixels, which are sharper than any calcification can be."""
    random = BatchRandom(patches)
    u, v = _draw_coordinates_mm(patches)
    rate = random.draw_log_uniform(3e-4, 3e-3) * (-(u**2 + v**2) / random.draw_log_uniform(15, 300)).exp()
    return (torch.rand_like(patches) < rate) * random.draw_log_uniform(8, 50) * (0.5 + torch.rand_like(patches))


def extract_real_particles(contrast: Tensor, regions: Tensor) -> Tensor:
    """Return the peaks of `contrast` (in units of noise) inside the pixel masks `regions`, without the noise."""
    peaks = (0.5 * (contrast + blur_box(contrast, 3)) - 2.2).clamp(min=0)
    return 1.5 * (peaks + 1.2 * blur_box(peaks.clamp(max=2), 3)) * regions


def _draw_coordinates_mm(patches: Tensor) -> tuple[Tensor, Tensor]:
    centers = patches.shape[-1] * BatchRandom(patches, (2,)).draw_uniform(-0.4, 0.4)
    u, v = draw_rotated_coordinates(patches, centers)
    return u * PIXEL_MM, v * PIXEL_MM


def _draw_curve_coordinates(patches: Tensor) -> tuple[Tensor, Tensor]:
    """Return each pixel's position along a random winding curve and its signed distance from it, in mm."""
    random = BatchRandom(patches)
    u, v = _draw_coordinates_mm(patches)
    frequency, slope, bending = random.draw_log_uniform(0.1, 0.6), random.draw_uniform(0, 0.8), random.draw_normal(0.01)
    phase = frequency * u + random.draw_uniform(0, 2 * math.pi)
    offset = v - slope / frequency * phase.sin() - bending * u**2
    return u, offset / (1 + (slope * phase.cos() + 2 * bending * u) ** 2).sqrt()


def _scatter_pixels(patches: Tensor, columns: Tensor, rows: Tensor, values: Tensor, stride: int) -> Tensor:
    """Sum `values` into the cells of `stride` pixels at (`columns`, `rows`). Positions outside are dropped."""
    size = patches.shape[-1] // stride
    columns, rows = (columns / stride).floor().long(), (rows / stride).floor().long()
    is_inside = (columns >= 0) & (columns < size) & (rows >= 0) & (rows < size)
    canvas = patches.new_zeros(len(patches), size * size)
    canvas.scatter_add_(1, ((rows * size + columns) * is_inside).flatten(1), (values * is_inside).flatten(1))
    return canvas.view(-1, 1, size, size)
