"""Silhouettes: hidden Markov models and contour features."""
