"""Measures a flame graph page as a browser meets it."""

import statistics
import subprocess
import tempfile
from pathlib import Path

from chromium import Chromium

AFTER_PAINTING = ("new Promise(done => requestAnimationFrame(() => "
                  "setTimeout(() => done(performance.now()))))")


def page_figures(command: list[str], runs: int) -> str:
    """`command` writes the page to standard output."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        page = Path(folder, "page.html")
        page.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
        browser = Chromium(Path(folder, "profile"))
        milliseconds = []
        for _ in range(runs):
            browser.open(page)
            milliseconds.append(browser.evaluate(AFTER_PAINTING))
        browser.close()
        return (f"{statistics.median(milliseconds) / 1000:7.3f} s to draw a page of "
                f"{page.stat().st_size / 1e6:.1f} MB")
