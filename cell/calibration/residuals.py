"""The picture of what a calibration leaves unexplained."""

from io import BytesIO

import numpy as np
from matplotlib.figure import Figure

from cell.calibration.solve import Calibrated

MOST_ARROWS = 2500


def residual_picture(result: Calibrated) -> bytes:
    """A PNG: the corners' errors over the picture, which judge lens and board, and the views', which judge the arm."""
    fit, lens, held_out = result.fit, result.calibration.lens, result.held_out
    figure = Figure(figsize=(12, 4.8), dpi=100)
    corners, views = figure.subplots(1, 2, gridspec_kw={"left": 0.05, "right": 0.98, "bottom": 0.2, "top": 0.86})

    every = 1 + int(fit.views.seen.sum()) // MOST_ARROWS
    pixels = fit.views.pixels[fit.views.seen][::every]
    errors = fit.corner_errors[fit.views.seen][::every]
    gain = float(f"{lens.width / 80 / max(fit.corner_noise, 1e-3):.1g}")
    corners.quiver(*pixels.T, *(gain * errors).T, angles="xy", scale_units="xy", scale=1, width=0.002, color="C0")
    corners.set(xlim=(0, lens.width), ylim=(lens.height, 0), aspect="equal", xlabel="pixels")
    corners.set_title(
        f"Corners: {fit.corner_noise:.2f} px, drawn {gain:g} times as long\n"
        "Swirls mean a bent board, or a lens that the model misses",
        size=11,
    )

    places, every = np.arange(len(fit.views)), 1 + len(fit.views) // 40
    views.bar(places, 1e3 * held_out.errors, color="C0")
    views.axhline(1e3 * held_out.error, color="C1")
    views.set_xticks(places[::every], [name[-14:] for name in fit.views.names[::every]], parse_math=False)
    views.tick_params(axis="x", labelrotation=90, labelsize=7)
    views.set_ylabel("mm")
    views.set_title(
        f"Each view left out: {1e3 * held_out.error:.2f} mm at {1e3 * held_out.distance:.0f} mm\n"
        "A trend means that the board or the camera crept",
        size=11,
    )
    figure.savefig(png := BytesIO(), format="png")
    return png.getvalue()
