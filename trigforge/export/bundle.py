"""What every target is made from, and the templates that it fills."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import jinja2

from trigforge.devices import Device
from trigforge.hdl_gen.ports import PREFIX, Channel
from trigforge.hdl_gen.top import Rtl
from trigforge.kernel import Hosting

#: Text by its path in the export.
Files = dict[str, str]
LONGEST_NAME = 40

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("trigforge.export"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def plain_name(text: str) -> str:
    """Lower-case letters, digits and single underscores, from a letter on: a word in Verilog, Tcl, YAML and shells."""
    words = re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower())
    return "_".join(words if words and words[0][0].isalpha() else ["design", *words])[:LONGEST_NAME].rstrip("_")


def prefixed(name: str, text: str) -> str:
    """With an export's name in place of our own prefix."""
    return re.sub(rf"\b{PREFIX}", f"{name}_", text)


@dataclass(frozen=True)
class Bundle:
    """`name` is plain, and is the only part of an export's Verilog, scripts and file names that a user chose."""

    name: str
    #: With our own prefix, as it was simulated.
    rtl: Rtl
    hosting: Hosting
    clock_mhz: float
    device: Device

    def prefixed(self, text: str) -> str:
        return prefixed(self.name, text)

    def verilog(self, folder: str, files: Mapping[str, str]) -> Files:
        """Verilog files in `folder`, with this export's prefix on them and on their modules."""
        return {f"{folder}/{self.prefixed(name)}": self.prefixed(text) for name, text in files.items()}

    @property
    def top(self) -> str:
        return self.prefixed(self.rtl.top)

    @property
    def channels(self) -> list[Channel]:
        """Those that are ports, with the registers' last."""
        ports = (channel for channel in self.rtl.channels if channel.role != "probe")
        return sorted(ports, key=lambda channel: channel.name.startswith("axi_"))

    @property
    def sources(self) -> list[str]:
        """The paths of the circuit's files."""
        return [f"rtl/{self.prefixed(name)}" for name in self.rtl.files]

    @property
    def period_ns(self) -> str:
        return f"{1000 / self.clock_mhz:.3f}"

    def render(self, template: str, **values: object) -> str:
        """A file of templates/, which sees this bundle as `export`."""
        return _TEMPLATES.get_template(template).render(export=self, channels=self.channels, **values)
