"""Progress bars, which appear only once a run has proved to be long."""

from typing import Any

PATIENCE = 2.0  # seconds


def progress_bar(
    total: int | None, title: str, unit: str, *, done: int = 0, delay: float = PATIENCE, show: bool = True
) -> Any:
    from tqdm import tqdm

    labels = {"desc": title, "unit": f" {unit}", "unit_scale": total is None}
    return tqdm(total=total, initial=done, delay=delay, leave=False, disable=not show, **labels)
