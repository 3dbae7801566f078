"""The circuits, in Amaranth, and their plans."""
