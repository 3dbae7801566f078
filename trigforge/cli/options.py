"""The options that several commands take, and the designs that they name."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trigforge.cli.output import waiting
from trigforge.golden.errors import RefusedError

if TYPE_CHECKING:
    from trigforge.designs import Design

DESIGN_HELP = "A catalogue name, a model file, a TOML design file or a saved failure."
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as ii=64.")]
OneDesign = Annotated[str, typer.Argument(help=DESIGN_HELP)]
Calibration = Annotated[
    Path | None, typer.Option("--input", metavar="FILE", help="Arrays that calibrate it, as they did for sim.")
]
OtherVerilog = Annotated[Path | None, typer.Option(metavar="DIR", help="Check this Verilog in place of ours.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", min=1, help="How many at a time; by default one a core.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where reports and outputs go.")]


def check_out(out: Path) -> None:
    if not next(path for path in (out.absolute(), *out.absolute().parents) if path.exists()).is_dir():
        raise RefusedError(f"--out must be a folder, and {out} cannot be one.")


def assigned(assignments: list[str] | None, option: str = "--set") -> dict[str, object]:
    settings: dict[str, object] = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise RefusedError(f"{option} takes KEY=VALUE, not {assignment!r}.")
        settings[key.strip()] = value.strip()
    return settings


def plan_all(sources: list[str], inputs: Path | None, assignments: list[str] | None, out: Path) -> list[Design]:
    """All the designs, each with a name of its own, before anything is built or written."""
    from trigforge.designs import plan_design

    check_out(out)
    settings, designs = assigned(assignments), dict[str, "Design"]()
    for source in sources:
        with waiting(f"{source}: reading and planning"):
            design = plan_design(source, inputs, settings)
        while design.name.casefold() in designs:
            design = replace(design, name=f"{design.name}-{len(designs) + 1}")
        designs[design.name.casefold()] = design
    return list(designs.values())
