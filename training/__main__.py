"""Rebuilds the shipped models from labelled photos: `python -m hangtag.training PHOTOS WORK`."""

from pathlib import Path

import click

from hangtag.engines import models
from hangtag.engines.loading import load_engines
from hangtag.shared.settings import Settings
from hangtag.training.classifier import write_prompt_head, write_tower_ranges
from hangtag.training.correction import write_correction
from hangtag.training.outlines import draw_outlines
from hangtag.training.segmenter import export_segmenter, train_segmenter

STAGES = ("outlines", "segmenter", "ranges", "prompts", "correction")


@click.command()
@click.argument("photos", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.option("--stage", "stages", multiple=True, type=click.Choice(STAGES), default=STAGES)
@click.option("--steps", default=6000, show_default=True, help="Batches for the segmenter.")
def main(photos: Path, work: Path, stages: tuple[str, ...], steps: int) -> None:
    """Rebuild engines/models from PHOTOS/street, home and studio, with checkpoints in WORK."""
    settings = Settings.load()
    folders = [photos / name for name in ("street", "home", "studio")]
    if "outlines" in stages:
        draw_outlines(photos / "home", work / "outlines", per_class=200)
    if "segmenter" in stages:
        train_segmenter(photos, work / "outlines", work / "segmenter.pt", steps)
        export_segmenter(work / "segmenter.pt", models.SEGMENTER)
    if "ranges" in stages:
        write_tower_ranges(folders, settings.cache_folder, models.TOWER_RANGES)
    if "prompts" in stages:
        write_prompt_head(models.PROMPT_HEAD)
    if "correction" in stages:
        write_correction(load_engines(settings), folders, models.PROMPT_HEAD)


if __name__ == "__main__":
    main()
