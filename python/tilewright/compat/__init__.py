"""What lets a TileLang program run unchanged: its import paths, and a stand-in for the GPU it expects."""

from tilewright.compat.alias import alias_tilelang

__all__ = ["alias_tilelang"]
