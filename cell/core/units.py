"""The units in which people speak, in metres and radians. Multiply on the way in, and divide on the way out."""

import math

MILLIMETRE = 1e-3
DEGREE = math.pi / 180
