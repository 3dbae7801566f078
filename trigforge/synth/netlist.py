"""The parts of Yosys's JSON netlist that are read here."""

from pathlib import Path

import msgspec

#: A net's number, or a constant such as "0".
Bit = int | str


class Cell(msgspec.Struct):
    type: str
    connections: dict[str, list[Bit]]
    port_directions: dict[str, str] = {}

    def bits(self, direction: str, prefix: str = "") -> list[int]:
        """The nets on the ports of one direction whose names start with `prefix`."""
        ports = (name for name, way in self.port_directions.items() if way == direction and name.startswith(prefix))
        return [bit for port in ports for bit in self.connections[port] if isinstance(bit, int)]


class Net(msgspec.Struct):
    bits: list[Bit]


class Netlist(msgspec.Struct):
    ports: dict[str, Net] = {}
    cells: dict[str, Cell] = {}
    netnames: dict[str, Net] = {}


class _File(msgspec.Struct):
    modules: dict[str, Netlist]


def read_netlist(path: Path) -> Netlist:
    return msgspec.json.decode(path.read_bytes(), type=_File).modules.get("unit", Netlist())
