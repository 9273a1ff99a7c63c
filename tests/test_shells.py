"""The generated manual pages and completions, in the programs that read them."""

import re
from pathlib import Path

import pytest

from toolchain import run_tool

pytestmark = [pytest.mark.heavy, pytest.mark.unlike_perf]

# zsh completes only in its line editor, so that runs on a pseudo-terminal.
ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -uD; PS1=; unsetopt beep"
zpty -w shell 'show() { print -r -- $BUFFER >completed; exit }; zle -N show; bindkey ^T show'
zpty -w shell 'print RE""ADY'
zpty -r shell text '*READY*'
zpty -wn shell "$2"$'\t\C-t'
while zpty -r shell text; do :; done
cat completed
"""


@pytest.fixture
def generated(perflite_path):
    return Path(perflite_path).parent / "packaging"


def test_manual_pages_have_every_option_of_the_help(perflite, generated):
    commands = re.findall(r"^  (\w[\w-]*)\s", perflite.run("help").out.split("perf's other")[0],
                          re.MULTILINE)
    assert "report" in commands
    for words in [[], *([command] for command in commands)]:
        page = generated / "man1" / "-".join(["perflite", *words])
        text = run_tool("bash", "-c", f"man --warnings --local-file {page}.1 2>&1", text=True,
                        env={"PATH": "/usr/bin:/bin", "MANWIDTH": "200"})
        options = re.findall(r"^ {2,6}(?:-., )?(--\S+)", perflite.run("help", *words).out,
                             re.MULTILINE)
        assert options and [option for option in options if option not in text] == []
        assert "troff:" not in text
        assert not words or perflite.run("help", *words).out.split("\n")[0].removeprefix(
            "Usage: ") in " ".join(text.split())


@pytest.mark.parametrize("typed, completed", [
    ("perflite rep", "report"),
    ("perflite --no-pager scr", "script"),
    ("perflite report --max-m", "--max-memory"),
    ("perflite c2c rep", "report"),
    ("perflite c2c report --coal", "--coalesce"),
    ("perflite mem report --hier", "--hierarchy"),
    ("perflite mem report --phys", "--phys-data"),
    ("perflite kvm --hos", "--host"),
    ("perflite kvm --host rep", "report"),
    ("perflite kvm --host report --hier", "--hierarchy"),
    ("perflite --buildid-dir report script --no-inl", "--no-inline"),
])
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(generated, tmp_path, shell, typed, completed):
    words = typed.split()
    if shell == "bash":
        command = ["-c", f"source {generated}/perflite; COMP_WORDS=({typed}); "
                   f"COMP_CWORD={len(words) - 1}; _perflite perflite {words[-1]} {words[-2]}; "
                   "echo ${COMPREPLY[*]}"]
    elif shell == "zsh":
        command = ["-fc", ZSH, "zsh", generated, typed]
    else:
        command = ["--no-config", "-c",
                   f"source {generated}/perflite.fish; complete -C '{typed}' | cut -f1"]
    found = run_tool(shell, *command, text=True, cwd=tmp_path,
                     env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "TERM": "xterm"}).split()
    assert [word.rstrip("=") for word in found] == [*words[:-1] * (shell == "zsh"), completed]


def test_the_bash_completion_is_clean(generated):
    assert run_tool("shellcheck", generated / "perflite") == b""
