"""`mmc-exporter finetune`."""

from pathlib import Path

import click

from mmc_exporter.cli.options import logged

_POSITIVE = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--output", required=True, type=click.Path(path_type=Path), help="A new folder for the model.")
@click.option("--encoder", default="facebook/dinov2-small", help="The ViT to start from: a name or a folder.")
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where a table's paths start. By default, its own folder.",
)
@click.option("--blocks", default=2, type=_POSITIVE, help="How many of the last blocks learn.")
@click.option("--epochs", default=20, type=_POSITIVE, help="Passes over the training images.")
@click.option("--learning-rate", default=5e-5, type=click.FloatRange(0, 1, min_open=True), help="Adam's, at the start.")
@click.option("--batch-size", default=16, type=_POSITIVE, help="Images in one step.")
@click.option("--seed", default=0, type=click.IntRange(0, 2**31 - 1), help="For the split, the head and the order.")
@logged
def finetune(
    data: Path,
    output: Path,
    encoder: str,
    root: Path | None,
    blocks: int,
    epochs: int,
    learning_rate: float,
    batch_size: int,
    seed: int,
) -> None:
    """Fine-tune an encoder on labelled images.

    DATA is a folder with a subfolder for each class, or a CSV table with image_path and either label or
    label_<finding> columns.
    """
    from mmc_exporter.encoders.labelled import read_labelled
    from mmc_exporter.encoders.model_folder import find_model

    labelled = read_labelled(data, root)
    is_folder = encoder.startswith(".") or Path(encoder).is_dir()
    base = find_model(str(Path(encoder).absolute()) if is_folder else encoder)

    # These import torch, whose absence find_model has explained by now.
    from mmc_exporter.encoders.finetune import finetune as run
    from mmc_exporter.encoders.training import Recipe

    report = run(
        labelled,
        base,
        Recipe(blocks=blocks, epochs=epochs, learning_rate=learning_rate, batch_size=batch_size, seed=seed),
        output,
    )
    counts = ", ".join(f"{count:,} {split}" for split, count in report.images.items())
    click.echo(f"Images: {counts}. Kept epoch {report.epoch} of {epochs}.\n")
    click.echo("On the test images  Accuracy  AUROC")
    for name, figures in ("Frozen", report.frozen), ("Fine-tuned", report.tuned):
        click.echo(f"{name:18}  {figures.accuracy:8.3f}  {figures.auroc:5.3f}")
    click.echo(f"\nTo use it, set images.encoder to {output.absolute()} and run `mmc-exporter calibrate`.")
