"""The tables that every design has, in the terminal and on the page."""

from collections.abc import Mapping, Sequence

from trigforge.devices import DEVICES, DeviceName
from trigforge.hdl_gen.resources import Resources
from trigforge.report.panels import Panel, Plot, Share, share, text
from trigforge.result import Result
from trigforge.testbenches.coverage import Coverage


def verdict(result: Result) -> str:
    return "PASS" if result.passed else "FAIL"


def duration(cycles: float | None, clock_mhz: float) -> str | None:
    if cycles is None:
        return None
    nanoseconds = 1000 * cycles / clock_mhz
    scale, unit = next(
        pair for pair in ((1e6, "ms"), (1e3, "\N{MICRO SIGN}s"), (1, "ns")) if max(nanoseconds, 1) >= pair[0]
    )
    return f"{nanoseconds / scale:.4g} {unit}"


def summary(results: Sequence[Result]) -> Panel:
    def beside(measured: float | None, declared: int | None) -> str:
        return text(measured) + (f" ({declared:,})" if declared is not None else "")

    return Panel(
        "Summary",
        ("Design", "Verdict", "Engine", "Latency", "II", "Cycles", "MHz", "Latency time"),
        [
            (
                result.name,
                verdict(result),
                result.engine,
                beside(result.latency, result.declared.latency),
                beside(result.ii, result.declared.ii),
                result.cycles,
                f"{result.clock_mhz:g}",
                duration(result.latency, result.clock_mhz),
            )
            for result in results
        ],
        "Cycles as measured in RTL simulation (and as declared). The clock is stated, not proven.",
    )


def timing(result: Result) -> Panel:
    declared = result.declared
    bound = None if declared.bound is None else f"at most {declared.bound:,}"
    figures = (
        ("Latency", declared.latency, result.latency),
        ("II", declared.ii, result.ii),
        ("Cycles", bound, result.cycles),
    )
    return Panel(
        "Timing",
        ("", "Declared", "Measured", f"At {result.clock_mhz:g} MHz"),
        [(name, promise, measured, duration(measured, result.clock_mhz)) for name, promise, measured in figures],
        f"Each port was stalled on about {result.stall:.0%} of cycles, so latency and II were not measured."
        if result.stall
        else "",
    )


def stream_shares(result: Result) -> dict[str, dict[str, float]]:
    """For each stream, the shares of the run's cycles on which a beat moved, and on which one waited."""
    traces = result.run.traces
    used = [trace for trace in traces.values() if trace.events]
    span = 1 + max((int(trace.finishes[-1]) for trace in used), default=0)
    span -= min((int(trace.head[0, 0]) for trace in used), default=0)
    return {
        name: {"beats": trace.beats, "busy_share": trace.beats / span, "stall_share": trace.stalled / span}
        for name, trace in traces.items()
    }


def streams(result: Result) -> Panel:
    return Panel(
        "Streams",
        ("Stream", "Beats", "Moving", "Stalled"),
        [
            (name, shares["beats"], Share(shares["busy_share"]), Share(shares["stall_share"]))
            for name, shares in stream_shares(result).items()
            if not name.startswith("axi_") or name == "axi_w"
        ],
        "Shares of the run's cycles. A stream is stalled while it is valid and not ready.",
    )


def device_shares(title: str, used: Resources, name: DeviceName, caption: str) -> Panel:
    device = DEVICES[name]
    rows = [
        (kind, count, device.capacity[kind], Share(count / device.capacity[kind]))
        for kind, count in device.needs(used).items()
    ]
    translated = " Intel's kinds are translated roughly from those of UltraScale+." * bool(device.family)
    return Panel(title, ("", "Used", device.title, "Share"), rows, caption + translated)


def corners(hits: Mapping[str, int]) -> Panel:
    return Panel("Corner cases", ("Case", "Times hit"), list(hits.items()))


def coverage(measured: Coverage | None) -> list[Panel]:
    if measured is None:
        return []
    parts = {"all": (measured.line, measured.toggle), **measured.modules}
    rows = [
        (name, *(cell for each in pair for cell in (each.points, share(each.share)))) for name, pair in parts.items()
    ]
    caption = "By Verilator. Lines are blocks of statements and arms of conditions. Bits that never vary count too."
    return [Panel("Coverage", ("Module", "Lines", "Hit", "Toggles", "Hit"), rows, caption)]


def panels(result: Result) -> list[Panel | Plot]:
    """All of one design's, in the order of the page."""
    caption = "An estimate from the plan. `trigforge synth` counts them with Yosys."
    estimate = (
        [device_shares("Estimated resources", result.estimate, result.device, caption)] if result.estimate else []
    )
    checks = [*[corners(result.corners)] * bool(result.corners), *coverage(result.coverage)]
    return [timing(result), *[streams(result)] * bool(result.run.traces), *estimate, *result.review.panels, *checks]
