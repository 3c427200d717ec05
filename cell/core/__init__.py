"""Errors, compiled kernels, the EM loop and safe files."""
