"""The dialect for Ascend NPUs. docs/ascend.md describes it."""
