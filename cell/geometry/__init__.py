"""Poses, lenses, kinematic chains, meshes and frames."""
