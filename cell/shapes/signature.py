"""An affine invariant sequence of fixed length, as section 7 of the HMM paper asks for.

At evenly spaced places on the whitened outline, look along the tangent and measure how much of the outline lies near
each of 22 probes. It is a soft form of the shape context of Belongie, Malik and Puzicha. Points are complex numbers.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cell.core.arrays import Array
from cell.shapes.outline import Outline, smoothed

LENGTH = 128
PROBES = np.concatenate(
    [
        radius * np.exp(2j * np.pi * (np.arange(count) + offset) / count)
        for radius, count, offset in [(0.5, 6, 0), (1.2, 8, 0.5), (2.3, 8, 0)]
    ]
)
PROBE_WIDTHS = 0.4 * np.abs(PROBES)
_OPPOSITE_PROBE = np.abs(PROBES[:, None] + PROBES.conj()).argmin(axis=1)


@dataclass(frozen=True, eq=False)
class Signature:
    features: Array
    """(LENGTH, 22): the invariants."""
    ring: Array
    """(LENGTH,): where on the whitened outline they were taken."""
    picture_from_white: Array

    @classmethod
    def of(cls, outline: Outline) -> Signature:
        loop = np.append(outline.whitened, outline.whitened[:1], axis=0) @ (1, 1j)
        travelled = np.append(0, np.abs(np.diff(loop)).cumsum())
        ring = smoothed(np.interp(np.linspace(0, travelled[-1], 4 * LENGTH, endpoint=False), travelled, loop), 3)[::4]
        heading = np.exp(-1j * np.angle(np.roll(ring, -6) - np.roll(ring, 6)))
        seen = ((ring[::2, None] - ring) * heading).ravel()
        # -|seen - probe|² / 2 width², expanded so that one product gives it for every probe.
        terms = np.array([seen.real, seen.imag, -0.5 * np.abs(seen) ** 2, np.ones(len(seen))], np.float32)
        factors = np.array([PROBES.real, PROBES.imag, np.ones(len(PROBES)), -0.5 * np.abs(PROBES) ** 2])
        nearness = np.exp(np.maximum((factors / PROBE_WIDTHS**2).T.astype(np.float32) @ terms, -60))
        features = np.sqrt(nearness.reshape(len(PROBES), -1, LENGTH).mean(axis=1))
        return cls(np.ascontiguousarray(features.T), ring, outline.picture_from_white)

    def mirrored(self) -> Signature:
        """The same outline, described as the back of its mirror image: `picture_from_white` now reflects."""
        backwards = -np.arange(LENGTH)
        features = self.features[backwards][:, _OPPOSITE_PROBE]
        return Signature(features, self.ring[backwards].conj(), self.picture_from_white * (1, -1, 1))
