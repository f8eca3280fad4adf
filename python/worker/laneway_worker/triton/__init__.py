"""Runs a model.py that was written for Triton. docs/repository.md says what differs."""
