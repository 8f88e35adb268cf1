"""What `palme compare`, `transfer` and `retention` share: a folder with a subfolder for each arm."""

from collections.abc import Sequence
from pathlib import Path

from palme_encoders.errors import InputError

MODELS = "models"


def chosen_arms(folder: Path, study: str, arms: Sequence[str], only: Sequence[str]) -> Sequence[str]:
    """Refuses an unknown arm, and a folder that holds anything but this study."""
    if unknown := set(only) - set(arms):
        raise InputError(f"There is no arm {', '.join(sorted(unknown))}. Choose from: {', '.join(arms)}.")
    is_foreign = any(path.name not in (*arms, MODELS) for path in folder.glob("*"))
    if is_foreign and not (folder / f"{study}.json").exists():
        raise InputError(f"{folder} holds other files, and nothing is overwritten. Choose a new folder.")
    return only or arms
