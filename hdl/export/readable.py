"""Amaranth's Verilog, rewritten for people: plain names, a port a line, and each distinct module once."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from accel.errors import InputError

LONGEST_PREFIX = 24

_MODULE = re.compile(r"^module (\\\S+ |\w+)\(.*?\);\n(.*?)^endmodule", re.DOTALL | re.MULTILINE)
_ESCAPED = re.compile(r"\\(\S+) ")
_INSTANCE = re.compile(r"^  \\(\S+)  (?=\S+ +\()", re.MULTILINE)
_PORT = re.compile(
    r"^(?:  \(\*.*\*\)\n)*  (input|output) .*;\n((?:  \(\*.*\*\)\n)*)  ((?:wire|reg) .*?(\w+)(?: = .*)?);\n",
    re.MULTILINE,
)
_ZEROS = re.compile(r"^  initial begin\n(?:    (\w+)\[(\d+)\] = \d+'h0+;\n)+  end\n", re.MULTILINE)
_NOTES = re.compile(r"^ *\(\* (?:enum_|init ).*\*\)\n", re.MULTILINE)
"""Attributes that only Yosys reads, and that the declarations repeat."""

_CLEARING = """\
  // No result depends on these zeros. They keep unknown values out of simulations.
  // synthesis translate_off
  integer {name}_cleared;
  initial for ({name}_cleared = 0; {name}_cleared <= {last}; {name}_cleared = {name}_cleared + 1)
    {name}[{name}_cleared] = 0;
  // synthesis translate_on
"""


def check_prefix(prefix: str) -> None:
    """A prefix begins names in Verilog and C, and the names of files."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", prefix) or len(prefix) > LONGEST_PREFIX:
        raise InputError(
            f"a prefix is a lower-case letter and up to {LONGEST_PREFIX - 1} more, digits or underscores, "
            f"not '{prefix}'"
        )


def readable_modules(
    verilog: str, names: Mapping[str, str], attributes: Mapping[str, str], kept: Collection[str] = ()
) -> dict[str, str]:
    """The text of each module by its new name, with every module after those that it instantiates.

    Args:
        verilog: What Amaranth wrote.
        names: New names for paths in the hierarchy. A module below one of those is named after it.
        attributes: What to write before some of the top module's ports.
        kept: The names of memories whose first zeros do matter.
    """
    bodies = {name.strip("\\ "): body for name, body in _MODULE.findall(verilog)}
    by_body: dict[str, str] = {}
    renamed: dict[str, str] = {}
    words = _plain_words(verilog)
    for path in sorted(bodies, key=lambda path: -path.count(".")):
        body = _INSTANCE.sub(lambda found: f"  {renamed[found[1]]} ", bodies[path])
        body = _ESCAPED.sub(lambda found: words[found[1]], _NOTES.sub("", body))
        body = _ZEROS.sub(
            lambda found: found[0] if found[1] in kept else _CLEARING.format(name=found[1], last=found[2]),
            body,
        )
        body = _with_port_list(body, {} if "." in path else attributes)
        renamed[path] = by_body.setdefault(body, _module_name(path, names))
    return {name: f"module {name} {body}endmodule\n" for body, name in by_body.items()}


def _module_name(path: str, names: Mapping[str, str]) -> str:
    if path in names:
        return names[path]
    parent, _, own = path.rpartition(".")
    return f"{_module_name(parent, names)}_{own.partition('$')[0]}"


def _plain_words(verilog: str) -> dict[str, str]:
    """A plain identifier for each escaped one. It is the same in every module, so ports still match."""
    taken = set(re.findall(r"\w+", _ESCAPED.sub(" ", verilog)))
    words = {}
    for escaped in dict.fromkeys(_ESCAPED.findall(verilog)):
        if "dump_module" in escaped:
            # Yosys gives each module one such register, which makes its processes run at time zero.
            words[escaped] = "time_zero"
            continue
        word = re.sub(r"\W+", "_", escaped)
        # A word that was escaped although it is plain is one of Verilog's own.
        while word in taken or word == escaped:
            word += "_"
        taken.add(word)
        words[escaped] = word
    return words


def _with_port_list(body: str, attributes: Mapping[str, str]) -> str:
    """Declare the ports in the module's head, in the order of their names."""
    ports = {
        name: f"{attributes.get(name, '')}{marks}  {direction} {declaration}"
        for direction, marks, declaration, name in _PORT.findall(body)
    }
    return "(\n" + ",\n".join(ports[name] for name in sorted(ports)) + "\n);\n" + _PORT.sub("", body)
