"""Measurements beside other servers and programs."""
