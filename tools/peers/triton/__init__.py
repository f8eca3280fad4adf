"""Laneway beside Triton."""
