"""The Object Scene Representation Transformer (Sajjadi et al. 2022), made small enough for two cores."""

from pathlib import Path

BUNDLED = Path(__file__).parent.parent / "bundled"
