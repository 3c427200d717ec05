"""The arm's error as missing information: each view's pose is corrected, under a prior whose size is estimated too.

Pictures fix the views only relative to one another. The prior ties them to the arm, and so sets the frame and scale.
"""

import math

import numpy as np
from scipy.linalg import block_diag

from cell.core.arrays import Array
from cell.core.kernel import kernel
from cell.cues.alignment import anneal, best_shift
from cell.cues.candidates import ColouredMap, look_in_map
from cell.cues.lines import LINE
from cell.estimation.priors import arm_covariance
from cell.estimation.solver import Prior
from cell.geometry.frame import ArmError
from cell.geometry.pose import Pose
from cell.geometry.vectors import cross, dot, minus, perpendiculars, row, scaled, viewpoint
from cell.learning.pieces import EDGE_NOISE, Matches, Pieces, magnification, sight_plane
from cell.learning.views import KeyViews, Views, relative_slope

MOST_PIECES = 800  # more add time and no accuracy
POSE, WITH_FOCAL = 6, 7  # a view's unknowns: a step of its pose, then the log of a factor on its focal length
REPEATS = 4.0  # neighbouring pieces share their errors, so about this many count as one
LEAST_RESPONSIBILITY = 0.1  # of a match that enters the bundle adjustment
FREEDOM, MOST_TRUST = 8, 1.2  # Student's t on the corrections: its degrees of freedom, and a view's greatest weight
PRIOR_COUNT = 3  # corrections that the last estimate of the arm's error counts as
LEAST_ERROR, COUPLED = 1e-4, 0.2  # radians, or of the distance; and the least that each is of the other
SURE_MATCH, GAMMA_OUTLIER = 0.7, 0.25  # in measuring gamma: the least responsibility; pixels at which a weight halves
# Aligning one view
LEAST_DETECTION, MOST_LINES = 0.3, 300  # of the components that are used
DETECTION_DISCOUNT = 0.8  # a new view shows fewer than those that they were learned from
REACH, MOST_REACH = 4.5, 40.0  # of the search for a shift: standard deviations of the arm's error, and pixels
SHIFT_SIGMA = 1.2  # pixels of scatter in that search
COARSE_REACH, FINE_REACH = 5.0, 2.5  # pixels each way along a correspondence line
COARSE_TURN, FINE_TURN = 0.03, 0.02  # radians by which the pose may be turned
COARSE_ANNEALING, FINE_ANNEALING = (1.8, 0.9, 4), (0.9, 0.45, 3)  # pixels of scatter, first and last; and rounds


def error_in_pixels(error: ArmError, focal: float, distance: float) -> float:
    """By how much an arm's error displaces the image of a point at this distance."""
    return focal * math.hypot(error.position / distance, error.angle)


def align_view(
    key_views: KeyViews, view: int, pieces: Pieces, detection: Array, centre: Array, error: ArmError
) -> None:
    """Correct one view's pose, starting from the arm's, against components that it should see with `detection`."""
    chosen = np.flatnonzero(detection > LEAST_DETECTION)
    chosen = chosen[:: len(chosen) // MOST_LINES + 1]
    lines = np.zeros(len(chosen), LINE)
    lines["mean"], lines["tangent"] = pieces.means[chosen] - centre, pieces.tangents[chosen]
    lines["detection"] = DETECTION_DISCOUNT * detection[chosen]
    lines["weight"] = 1 / REPEATS
    edge_map = key_views.edge_map(view)
    base_from_centre = Pose.from_translation(centre)
    edges = ColouredMap.plain(edge_map)
    pose = (key_views.reported[view].inverse() @ base_from_centre).matrix
    prior = Prior(pose, np.linalg.inv(2 * arm_covariance(pose, error.position, error.angle)))
    reach = min(REACH * error_in_pixels(error, edge_map.focal, abs(pose[2, 3])), MOST_REACH)
    if reach > FINE_REACH:
        look_in_map(lines, pose, edges, reach + 2, COARSE_TURN)
        pose = best_shift(lines, pose, edge_map.focal, reach, SHIFT_SIGMA)
        look_in_map(lines, pose, edges, COARSE_REACH, COARSE_TURN)
        pose = anneal(lines, pose, prior, edge_map.focal, *COARSE_ANNEALING)
    look_in_map(lines, pose, edges, FINE_REACH, FINE_TURN)
    pose = anneal(lines, pose, prior, edge_map.focal, *FINE_ANNEALING)
    key_views.views.poses[view] = (Pose(pose) @ base_from_centre.inverse()).matrix


def reduced_equations(views: Views, pieces: Pieces, matches: Matches, unknowns: int) -> tuple[Array, Array]:
    """The normal equations of so many unknowns a view, POSE or WITH_FOCAL, with the components summed out."""
    chosen = np.argsort(-matches.shares.sum(axis=1), kind="stable")[:MOST_PIECES]
    blocks, gradient, coupling = _normal_equations(
        views, pieces.means[chosen], pieces.tangents[chosen], matches.points[chosen], matches.shares[chosen], unknowns
    )
    return block_diag(*blocks) - coupling.T @ coupling, gradient.ravel()


def adjust_views(key_views: KeyViews, pieces: Pieces, matches: Matches, error: ArmError, distance: float) -> ArmError:
    """One Gauss-Newton step on all poses, with the components summed out. Returns the arm's error as it now appears."""
    views = key_views.views
    information, gradient = reduced_equations(views, pieces, matches, POSE)
    cameras = [Pose(pose).inverse() for pose in views.poses]
    so_far = np.array([told.step_to(camera) for told, camera in zip(key_views.reported, cameras, strict=True)])
    variances = np.repeat([error.position, error.angle], 3) ** 2
    # Student's t, so that a pose far off neither drags the frame nor inflates the prior.
    trust = np.minimum((FREEDOM + POSE) / (FREEDOM + (so_far**2 / variances).sum(axis=1, keepdims=True)), MOST_TRUST)
    prior = (trust / variances).ravel()
    covariance = np.linalg.inv(information + np.diag(prior))
    steps = (covariance @ (gradient - prior * so_far.ravel())).reshape(-1, 6)
    views.poses[:] = [camera.stepped(step).inverse().matrix for camera, step in zip(cameras, steps, strict=True)]
    # MacKay's form of the EM update: it divides by the number of corrections that the pictures determine.
    determined = (1 - prior * np.diag(covariance)).reshape(-1, 2, 3).sum(axis=(0, 2))
    squares = (trust * (so_far + steps) ** 2).reshape(-1, 2, 3).sum(axis=(0, 2))
    position, angle = np.sqrt((squares + PRIOR_COUNT * variances[::3]) / (determined + PRIOR_COUNT)).tolist()
    return ArmError(
        max(position, LEAST_ERROR * distance, COUPLED * angle * distance),
        max(angle, LEAST_ERROR, COUPLED * position / distance),
    )


@kernel
def edge_shift(views: Views, means: Array, tangents: Array, points: Array, shares: Array) -> float:
    """How far edges lie towards their dark side, by regression on their relative slope, with the means summed out.

    A lens blurs light, and the camera's gamma then bends the blurred step. One edge seen against different backgrounds
    shows by how much.
    """
    slope_slope, slope_residual = 1.0, 0.0
    for i in range(len(means)):
        mean, (a, b) = row(means, i), perpendiculars(row(tangents, i))
        aa, ab, bb = 1e-6, 0.0, 1e-6
        slope_a = slope_b = residual_a = residual_b = 0.0
        for view in range(len(views.poses)):
            if shares[i, view] > SURE_MATCH:
                plane = scaled(sight_plane(views, view, points[i, view]), magnification(views, view, mean))
                residual = dot(plane, minus(mean, viewpoint(views.poses[view])))
                u, v = dot(plane, a), dot(plane, b)
                slope = relative_slope(views.points[view, points[i, view]])
                trust = 1 / (1 + (residual / GAMMA_OUTLIER) ** 2)
                residual, u, v, slope = trust * residual, trust * u, trust * v, trust * slope
                aa, ab, bb = aa + u * u, ab + u * v, bb + v * v
                slope_a, slope_b = slope_a + u * slope, slope_b + v * slope
                residual_a, residual_b = residual_a + u * residual, residual_b + v * residual
                slope_slope, slope_residual = slope_slope + slope * slope, slope_residual + slope * residual
        determinant = aa * bb * 1.000001 - ab * ab
        u, v = (bb * slope_a - ab * slope_b) / determinant, (aa * slope_b - ab * slope_a) / determinant
        slope_slope = slope_slope - u * slope_a - v * slope_b
        slope_residual = slope_residual - u * residual_a - v * residual_b
    return slope_residual / slope_slope


@kernel
def _normal_equations(
    views: Views, means: Array, tangents: Array, points: Array, shares: Array, unknowns: int
) -> tuple[Array, Array, Array]:
    """Each view's own block, the reduced right-hand side, and the W that Schur's complement subtracts as WᵀW."""
    count = len(views.poses)
    blocks, gradient = np.zeros((count, unknowns, unknowns)), np.zeros((count, unknowns))
    coupling = np.zeros((2 * len(means), unknowns * count))
    for i in range(len(means)):
        mean, (a, b) = row(means, i), perpendiculars(row(tangents, i))
        aa, ab, bb, residual_a, residual_b = 1e-6, 0.0, 1e-6, 0.0, 0.0
        for view in range(count):
            if shares[i, view] < LEAST_RESPONSIBILITY:
                continue
            plane = scaled(sight_plane(views, view, points[i, view]), magnification(views, view, mean))
            arm = minus(mean, viewpoint(views.poses[view]))
            edge = views.points[view, points[i, view]]
            outward = views.pinholes[view, 0] * (edge.nx * edge.x + edge.ny * edge.y)
            jacobian = scaled(plane, -1.0) + cross(plane, arm) + (outward,)
            residual, u, v = dot(plane, arm), dot(plane, a), dot(plane, b)
            weight = shares[i, view] / (REPEATS * (EDGE_NOISE**2 + views.blur[view] ** 2))
            aa, ab, bb = aa + weight * u * u, ab + weight * u * v, bb + weight * v * v
            residual_a, residual_b = residual_a + weight * u * residual, residual_b + weight * v * residual
            for j in range(unknowns):
                gradient[view, j] -= weight * jacobian[j] * residual
                coupling[2 * i, unknowns * view + j] = weight * u * jacobian[j]
                coupling[2 * i + 1, unknowns * view + j] = weight * v * jacobian[j]
                for k in range(unknowns):
                    blocks[view, j, k] += weight * jacobian[j] * jacobian[k]
        first, second = math.sqrt(aa), math.sqrt(max(bb - ab * ab / aa, 1e-6 * bb))  # Cholesky
        residual_a, residual_b = residual_a / first, (residual_b - ab / aa * residual_a) / second
        for j in range(unknowns * count):
            along_a = coupling[2 * i, j] / first
            along_b = (coupling[2 * i + 1, j] - ab / aa * coupling[2 * i, j]) / second
            coupling[2 * i, j], coupling[2 * i + 1, j] = along_a, along_b
            gradient[j // unknowns, j % unknowns] += along_a * residual_a + along_b * residual_b
    return blocks, gradient, coupling
