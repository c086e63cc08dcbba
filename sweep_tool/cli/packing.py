"""The commands pack and unpack."""

from pathlib import Path

import click

from sweep_tool.cli import options
from sweep_tool.errors import first_few


@click.command()
@click.argument("file", type=options.PATH)
@click.argument("overrides", nargs=-1)
@options.as_json
@click.option("--output", "-o", type=options.PATH, default="study.tar.gz", show_default=True)
def pack(file: Path, overrides: tuple[str, ...], as_json: bool, output: Path) -> None:
    """Write a study as one file, with its code, results, fit and report. It has no checkpoints.

    It hides the secrets that it can recognise, such as the value of HF_TOKEN.

    \b
    Example:
      sweep pack sweeps/quant_scaling.yaml -o study.tar.gz
    """
    from sweep_tool.cli import printing
    from sweep_tool.packs import packing

    packed = packing.pack(options.query(file, overrides, None), output)
    if as_json:
        printing.emit({"wrote": str(output), "runs": packed.runs, "notes": packed.notes})
    else:
        click.echo(f"Wrote {output} ({printing.plural(packed.runs, 'run')}, {output.stat().st_size / 1e6:.1f} MB)")
    printing.notes(packed.notes)


@click.command()
@click.argument("archive", type=options.PATH)
@options.as_json
def unpack(archive: Path, as_json: bool) -> None:
    """Add a packed study's runs to this project. In an empty folder, restore its project too.

    \b
    Example:
      sweep unpack study.tar.gz
    """
    from sweep_tool.cli import printing
    from sweep_tool.packs import unpacking
    from sweep_tool.packs.merging import Fate

    unpacked = unpacking.unpack(archive, Path.cwd())
    file, fates = Path(printing.near(unpacked.file)), unpacked.fates
    if as_json:
        files = {"written": unpacked.written, "kept": unpacked.kept}
        counts = {fate.value: fates[fate] for fate in Fate}
        printing.emit({"file": str(file), "overrides": unpacked.overrides, "runs": counts, **files})
        return
    lines = [f"Added {printing.plural(fates[Fate.ADDED], 'run')}."]
    others = {
        Fate.KNOWN: "Already here: {}.",
        Fate.BESIDE: "Kept as further results, which `sweep results --all` shows: {}.",
        Fate.SKIPPED: "Left out, as they did not finish there and are launched here: {}.",
    }
    lines += [text.format(printing.plural(fates[fate], "run")) for fate, text in others.items() if fates[fate]]
    if unpacked.written:
        lines.append(f"Wrote {first_few(unpacked.written[::-1], limit=8)}. Read any code before you launch it.")
    if unpacked.kept:
        kept = first_few(unpacked.kept, limit=8)
        lines.append(f"Kept your own {kept}. The pack's copy differs, perhaps only in a path or a hidden secret.")
    lines.append(f"Next: {printing.again('results', file, unpacked.overrides)}")
    click.echo("\n".join(map(printing.printable, lines)))
