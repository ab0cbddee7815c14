"""Random valid tile programs, checked against NumPy.

`generator` writes a program as source text, `model` runs that text in NumPy, `trial` runs it on a target and compares,
and `shrink` cuts a failing one down. The programs in `finds` once failed. For a long run: `python -m tests.fuzz -h`.
"""
