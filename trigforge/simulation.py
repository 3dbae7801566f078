"""Simulates a design's Verilog and checks it against its golden model."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from trigforge.chain_simulation import simulate_chain
from trigforge.designs import Design, Inputs, Source, load, read_inputs
from trigforge.fuzz.trials import Staged, Trial
from trigforge.golden.errors import RefusedError
from trigforge.harness import Conditions, Progress, compiled
from trigforge.result import Result
from trigforge.testbenches.engine import Engine, Setup
from trigforge.testbenches.run import EngineName
from trigforge.workers import Workers


def simulate(
    design: Design | Source,
    inputs: Inputs | Trial | None = None,
    *,
    engine: EngineName | Callable[[Setup], Engine] | None = None,
    stall: float = 0.0,
    seed: int = 0,
    waves: Source | None = None,
    rtl: Source | None = None,
    coverage: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = lambda phase, share: None,
) -> Result:
    """Check `design` on `inputs`, on those that it was loaded with, or on its own workload.

    The engine is `native` for given inputs and `cocotb` otherwise. Each port stalls on the share `stall` of cycles,
    but a trial has its own stalls and seed. `waves` names a VCD file to write. `rtl` names a folder of Verilog to
    check in place of ours, whose timing is then measured and not assumed. Regions run in `jobs` processes, or on the
    Dask cluster of the `scheduler` at that address.
    """
    design = _with_inputs(design, inputs)
    trial, given = design.trial, design.inputs is not None or design.trial is not None
    files = (None if waves is None else Path(waves)), (design.folder if rtl is None else Path(rtl).absolute())
    how = Conditions(engine or ("native" if given else "cocotb"), stall, seed, *files, coverage)
    workers = Workers(jobs, scheduler)
    if trial:
        staged = Staged(design.kernel, trial)
        result = compiled(design, how, progress).check(staged, how, progress)
    else:
        arrays = design.body.workload(seed) if design.inputs is None else design.inputs
        if design.stages:
            result = simulate_chain(design, arrays, how, workers, progress)
        else:
            # Bad inputs are refused before anything is built.
            bench = design.kernel.bench(arrays)
            result = compiled(design, how, progress).check(bench, how, progress)
    words = ["--engine", how.engine_name, *(() if trial else ("--stall", str(stall), "--seed", str(seed)))]
    words += ["--rtl", str(rtl)] if rtl else []
    replay = shlex.join(["trigforge", "sim", *design.arguments, *words, "--waves"]) if design.arguments else None
    return replace(result, replay=replay)


def simulate_each(
    design: Design | Source,
    inputs: Iterable[Inputs],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = lambda phase, share: None,
    **options: Any,
) -> list[Result]:
    """`simulate` on each of several inputs, in `jobs` processes or on a Dask cluster. The results are in their order.

    A design that is not loaded yet is calibrated on the first. Each result is named after the design and its file.
    """
    sources, workers = list(inputs), Workers(jobs, scheduler)
    if not sources:
        raise RefusedError("There are no inputs to simulate.")
    design = design if isinstance(design, Design) else load(design, sources[0])
    items: dict[str, tuple[str, Inputs]] = {}
    for number, source in enumerate(sources):
        name = str(number) if isinstance(source, Mapping) else Path(source).name.partition(".")[0] or str(number)
        while name.casefold() in items:
            name = f"{name}-{number}"
        items[name.casefold()] = name, source if isinstance(source, Mapping) else Path(source).absolute()
    options |= {key: Path(options[key]).absolute() for key in ("waves", "rtl") if options.get(key)}
    if workers.are_here(len(items)):
        options["progress"] = progress
    work = partial(_one_of_many, replace(design, inputs=None), options)
    return workers.map(work, list(items.values()), partial(progress, f"simulating {len(items):,} inputs"))


def _one_of_many(design: Design, options: dict[str, Any], item: tuple[str, Inputs]) -> Result:
    name, source = item
    if waves := options.get("waves"):
        options = options | {"waves": Path(waves).parent / name / Path(waves).name}
    try:
        # A model that the first input calibrated cannot be loaded again with this one alone.
        words = design.arguments if design.stages and isinstance(source, Path) else None
        words = words and (*(words[:-2] if "--input" in words[-2:] else words), "--input", str(source))
        result = simulate(replace(_with_inputs(design, source), arguments=words), jobs=1, **options)
    except RefusedError as error:
        raise RefusedError(f"{name}: {error}") from error
    return replace(result.without_verilog(), name=f"{design.name}/{name}")


def _with_inputs(design: Design | Source, inputs: Inputs | Trial | None) -> Design:
    if isinstance(inputs, Trial):
        return replace(_with_inputs(design, None), trial=inputs, arguments=None)
    if not isinstance(design, Design):
        return load(design, inputs)
    if inputs is None:
        return design
    return replace(design, inputs=read_inputs(design.body, inputs), trial=None, arguments=None)
