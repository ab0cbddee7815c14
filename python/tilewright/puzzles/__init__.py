"""A course of ten puzzles that teaches the language. `tilewright puzzles init FOLDER` lays it out."""

from tilewright.puzzles.checking import check_file

__all__ = ["check_file"]
