"""Makes the Verilog that Amaranth has Yosys write fit for people to read.

Yosys puts each statement on a line of its own, in a handful of forms, so these are rewrites of text. What they give is
what is simulated, so every run checks them.
"""

import re
from collections import Counter

#: Joins the names of a module and of the instance in it that a further module is for.
LEVEL = "__"
MODULE = re.compile(r"^module (\w+).*?^endmodule\n", re.MULTILINE | re.DOTALL)

_ESCAPED = re.compile(r"\\(\S+) ")
_TEMPORARY = re.compile(r"\b_t\d+\b")
_DECLARED = re.compile(r"^  (?:wire|reg|input|output) (?:signed )?(?:\[(\d+):0\] )?(\w+)", re.MULTILINE)
_PORT = re.compile(
    r"^  (input|output) ((?:signed )?(?:\[\d+:0\] )?(\w+));\n  (wire|reg) \2( = [^;]+)?;\n", re.MULTILINE
)
_FLOP = re.compile(r"^  always @\(posedge clk\)\n    (\w+) <= (_t\d+);\n", re.MULTILINE)
_NEXT = re.compile(r"^  always @\* begin\n    if \(at_start\) begin end\n(.*?)^  end\n", re.MULTILINE | re.DOTALL)


def tidy(verilog: str) -> str:
    """The same circuit with plain names, ports declared once, and each register's logic in its clocked block."""
    modules = (module[0] for module in MODULE.finditer(_plain_names(verilog)))
    return "\n".join(_ansi_ports(_started(_inlined(_clocked(module)))) for module in modules)


def _plain_names(verilog: str) -> str:
    # A variable with an initial value, which is there to start each `always @*` at time zero.
    verilog = re.sub(r"\\\$auto\$verilog_backend\S+ ", "at_start", verilog)
    taken = set(re.findall(r"(?<![\w$.\\])[A-Za-z_]\w*", verilog))
    plain: dict[str, str] = {}
    for name in dict.fromkeys(_ESCAPED.findall(verilog)):
        word = re.sub(r"\W", "_", re.sub(r"^\$(?=\d+$)", "_t", name).replace(".", LEVEL).replace("]", ""))
        # A name that was plain already is a keyword.
        while word in taken or word == name:
            word += "_"
        taken.add(plain.setdefault(name, word))
    spaced = _ESCAPED.sub(lambda match: f"{plain[match[1]]}\0", verilog)
    return re.sub(r"\0(?=\w)", " ", spaced).replace("\0", "")


def _without(module: str, names: set[str]) -> str:
    """`module`, less the declarations of `names`."""
    return re.sub(
        r"^  (?:wire|reg) (?:\[\d+:0\] )?(\w+)(?: = 0)?;\n",
        lambda match: "" if match[1] in names else match[0],
        module,
        flags=re.MULTILINE,
    )


def _clocked(module: str) -> str:
    """Yosys works out a register's next value in a block of its own, which only that register reads."""
    registers = {following: register for register, following in _FLOP.findall(module)}
    merged: set[str] = set()

    def merge(block: re.Match[str]) -> str:
        first, _, rest = block[1].partition("\n")
        following, _, default = first.strip().partition(" = ")
        if following not in registers:
            return block[0]
        merged.add(following)
        register = registers[following]
        body = rest if default == f"{register};" else block[1]
        body = re.sub(rf"\b{following}\b", register, body).replace(" = ", " <= ").replace("_case <= ", "_case = ")
        return f"  always @(posedge clk) begin\n{body}  end\n"

    module = _FLOP.sub(lambda flop: "" if flop[2] in merged else flop[0], _NEXT.sub(merge, module))
    return _without(module, merged if "(at_start)" in module else {*merged, "at_start"})


def _inlined(module: str) -> str:
    """Puts an operator's result where its one reader is, wherever that changes no width."""
    widths = {name: int(top or 0) + 1 for top, name in _DECLARED.findall(module)}
    uses = Counter(_TEMPORARY.findall(module))
    # It is named where it is declared, where it is assigned and where it is read. One bit of a shift or a sum would
    # be more than one bit in a condition.
    values = {
        name: value
        for name, value in re.findall(r"^  assign (_t\d+) = (.*);$", module, re.MULTILINE)
        if uses[name] == 3 and not (widths.get(name) == 1 and re.search(r"<<|>>|[-+*/%]", value))
    }
    moved: set[str] = set()

    def whole(value: str, width: int) -> str:
        """`value`, which is evaluated at `width` bits."""
        while widths.get(value) == width and value in values:
            moved.add(value)
            value = values[value]
        if choice := re.fullmatch(r"(\w+)( \? .*)", value):
            return operand(choice[1]) + choice[2]
        if width == 1 and (logic := re.fullmatch(r"(?:(\w+) ([&|^])|~) (\w+)", value)):
            return f"{operand(logic[1])} {logic[2]} {operand(logic[3])}" if logic[1] else f"~{operand(logic[3])}"
        return value

    def operand(name: str) -> str:
        value = whole(name, 1)
        return f"({value})" if " " in value else value

    def assignment(match: re.Match[str]) -> str:
        return f"{match[1]}{whole(match[3], widths[match[2]])};"

    # A temporary's own line is rewritten last, once it is known to stay.
    module = re.sub(r"^( +(?:assign )?((?!_t\d)\w+) <?= )(.*_t\d.*);$", assignment, module, flags=re.MULTILINE)
    module = re.sub(r"if \((_t\d+)\)", lambda match: f"if ({whole(match[1], 1)})", module)
    lines = re.compile(r"^  assign (_t\d+) = (.*);\n", re.MULTILINE)
    kept = {name: whole(value, widths[name]) for name, value in reversed(lines.findall(module)) if name not in moved}
    module = lines.sub(lambda line: "" if line[1] in moved else f"  assign {line[1]} = {kept[line[1]]};\n", module)
    return _without(module, moved)


def _started(module: str) -> str:
    """Yosys drives a variable's constant bits from an `always @*` that reads nothing, and so would never run."""
    constant = re.compile(
        r"^  always @\*\n(    [^=\n]+ = [^A-Za-z_\n]*(?:'s?[bdh][0-9a-f]+[^A-Za-z_\n]*)+)\n", re.MULTILINE
    )
    return constant.sub(r"  initial\n\1\n", module)


def _ansi_ports(module: str) -> str:
    """Declares the ports in the module's header: inputs first, and each direction in the order of the alphabet."""
    ports = sorted(
        (way, name, f"  {way} {kind} {sized}{initial}") for way, sized, name, kind, initial in _PORT.findall(module)
    )
    head, _, body = _PORT.sub("", module).partition(";\n")
    # A signal of no bits is declared backwards, and never used.
    body = re.sub(r"^  wire \[-1:0\] \w+;\n", "", body, flags=re.MULTILINE)
    lines = ",\n".join(line for _, _, line in ports)
    return f"{head.partition('(')[0]} (\n{lines}\n);\n{body}"
