"""The FPGAs that resources are set against, and that exports name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from trigforge.hdl_gen.resources import Resources

DeviceName = Literal["u280", "u250", "vu9p", "stratix10", "agilex"]
#: An M20K is at most 512 x 40 bits, a BRAM36 512 x 72 and an UltraRAM 4,096 x 72.
M20K_A_BRAM36, M20K_A_URAM = 2, 16


@dataclass(frozen=True)
class Device:
    title: str
    part: str
    #: How many it has of each resource.
    capacity: dict[str, int]
    #: For an Intel device, Quartus's name for its family.
    family: str | None = None

    def needs(self, used: Resources) -> dict[str, float]:
        """Counts for UltraScale+, in the device's own kinds. For Intel's that is a rough and cautious translation."""
        own = {"alm": used.lut, "m20k": M20K_A_BRAM36 * used.bram36 + M20K_A_URAM * used.uram}
        return {kind: own[kind] if kind in own else getattr(used, kind) for kind in self.capacity}

    def shares(self, used: Resources) -> dict[str, float]:
        return {kind: count / self.capacity[kind] for kind, count in self.needs(used).items()}


def _amd(title: str, part: str, lut: int, bram36: int, uram: int, dsp: int) -> Device:
    return Device(title, part, {"lut": lut, "ff": 2 * lut, "dsp": dsp, "bram36": bram36, "uram": uram})


def _intel(title: str, part: str, family: str, alm: int, m20k: int, dsp: int) -> Device:
    return Device(title, part, {"alm": alm, "ff": 4 * alm, "dsp": dsp, "m20k": m20k}, family)


DEVICES: dict[DeviceName, Device] = {
    "u280": _amd("Alveo U280", "xcu280-fsvh2892-2L-e", 1_303_680, 2_016, 960, 9_024),
    "u250": _amd("Alveo U250", "xcu250-figd2104-2L-e", 1_728_000, 2_688, 1_280, 12_288),
    "vu9p": _amd("VU9P", "xcvu9p-flga2104-2L-e", 1_182_240, 2_160, 960, 6_840),
    "stratix10": _intel("Stratix 10 2800", "1SG280HU2F50E2VG", "Stratix 10", 933_120, 11_721, 5_760),
    "agilex": _intel("Agilex AGF027", "AGFB027R25A2E2V", "Agilex 7", 912_800, 13_272, 8_528),
}
