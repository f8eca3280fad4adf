"""The tools that are written in Python. Run each with `python -m`, from the root of a checkout."""
