"""Surfaces such as a scan gives, made from a part's mesh in a hundredth of the time that a scan takes."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from cell.geometry.mesh import Mesh
from cell.geometry.pose import Pose
from cell.geometry.raster import unhidden
from cell.mixture.directions import spread_over_sphere

MARGIN = 3  # voxels
GRAZING = 0.3  # the cosine below which a view shows no colour of a vertex
BURIED = 0.08  # diameters behind the surface in the image, at which a vertex is hidden
FEWEST_VERTICES = 30  # for a view to count


def rescanned(mesh, random, as_hull):
    """Rounded off and dented, as by a 3D scanner; or a visual hull, which closes the hollows too."""
    count, (low, high) = int(random.integers(26, 40)), mesh.bounds
    side, middle = count + 2 * MARGIN, (low + high) / 2
    voxel = np.maximum(high - low, 0.1 * mesh.diameter) / count
    first = middle - voxel * (side - 1) / 2
    points = first + voxel * np.indices((side,) * 3).reshape(3, -1).T
    views = spread_over_sphere(40) @ Pose.from_rotvec(random.normal(0, 2, 3)).rotation
    from_one_side = as_hull and random.random() < 0.5
    views = views[views @ views[0] > random.uniform(0.2, 0.5) if from_one_side else views[:, 0] > 0]
    free = unhidden(mesh.vertices, mesh.faces, points, np.vstack([views, -views]), mesh.diameter / 150)
    outside = free.reshape(2, len(views), -1).all(axis=0).any(axis=0) if as_hull else free.any(axis=0)
    outside |= (np.abs(points - middle) > (high - low) / 2 + voxel).any(axis=1)
    solid = gaussian_filter(1.0 - outside.reshape((side,) * 3), random.uniform(0.7, 1.4))
    dents = gaussian_filter(random.normal(size=solid.shape), random.uniform(1.5, 4))
    solid = np.pad(solid + random.uniform(0, 0.1) * dents / dents.std() * (solid > 0.02), 1)
    if (level := random.uniform(0.3, 0.52)) >= solid.max():  # a thin sheet has been smoothed away
        return mesh
    vertices, faces, *_ = marching_cubes(solid, level, gradient_direction="ascent")
    return Mesh(first + voxel * (vertices - 1), faces.astype(np.int64))


def painted(mesh, appearances, random):
    """With the median of the colours that some images show, if two do. Each is a scene, a body and its pose there."""
    seen = [_colours_in(mesh, *one) for one in appearances if one[0].frame.image.ndim == 3]
    seen = np.array([colours for colours in seen if np.isfinite(colours[:, 0]).sum() > FEWEST_VERTICES])
    if len(seen) < 2:
        return mesh
    exposures = np.nanmean(seen, axis=1, keepdims=True) + 10
    seen *= exposures[:2].mean(axis=0) / exposures
    counts = np.isfinite(seen[..., 0]).sum(axis=0)
    known = np.flatnonzero(counts)
    colours = np.sort(seen, axis=0)[(counts[known] - 1) // 2, known]
    colours = colours[KDTree(mesh.vertices[known]).query(mesh.vertices)[1]]
    return replace(mesh, colours=(colours * random.uniform(1, 1.3)).clip(0, 255).astype(np.uint8))


def _colours_in(mesh, scene, body, camera_from_part):
    """NaN for the vertices that do not show."""
    points, lens = Pose(camera_from_part).apply(mesh.vertices), scene.frame.lens
    columns, rows = np.nan_to_num(lens.project(points)).round().astype(int).clip(0, (lens.width - 1, lens.height - 1)).T
    facing = (mesh.vertex_normals @ camera_from_part[:3, :3].T * points).sum(axis=1) < -GRAZING * points[:, 2]
    in_front = np.abs(scene.depth[rows, columns] - points[:, 2]) < BURIED * mesh.diameter
    shows = facing & in_front & (scene.bodies[rows, columns] == body)
    return np.where(shows[:, None], scene.frame.image[rows, columns], np.nan)
