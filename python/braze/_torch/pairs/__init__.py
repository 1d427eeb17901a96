"""Complex numbers as pairs of floats. `rewriting.py` is the pass, and the rest are its parts."""
