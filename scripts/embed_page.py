#!/usr/bin/env python3
"""Turns the flame graph page's sources into C strings: embed_page.py OUTPUT SOURCE..."""

import re
import sys
from pathlib import Path

NAMES = {".html": "flame_page_body", ".css": "flame_page_style", ".js": "flame_page_script"}
# Each would end the text early, in HTML or in SVG.
FORBIDDEN = ["</script", "</style", "<!--", "]]>"]


def as_one_script(modules: str) -> str:
    """The modules share one scope, so no two may declare the same name."""
    body = re.sub(r"^import [^;]*;\n|^export ", "", modules, flags=re.MULTILINE)
    return f"(() => {{\n'use strict';\n{body}}})();\n"


def main(output: str, *sources: str) -> int:
    lines = []
    for suffix, name in NAMES.items():
        text = "".join(Path(path).read_text("utf-8") for path in sources if path.endswith(suffix))
        text = as_one_script(text) if suffix == ".js" else text
        for words in FORBIDDEN:
            if words in text:
                print(f"the page's {suffix} files may not hold {words}", file=sys.stderr)
                return 1
        lines.append(f"const char {name}[] =")
        for line in text.encode().splitlines(keepends=True):
            escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
                       for byte in line)
            lines.append(f'    "{"".join(escaped)}"')
        lines.append(";")
    Path(output).write_text("\n".join(lines) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
