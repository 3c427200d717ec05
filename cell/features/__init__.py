"""From a picture to corners and edge points."""
