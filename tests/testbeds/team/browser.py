"""A real Chromium, driven by Playwright."""

import os
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.testbeds.commands import environment
from tests.testbeds.team.tools import UNPACKED

_OPTIONS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
)


@contextmanager
def launch(*options):
    """Gives a `Browser`. Meanwhile Playwright runs an event loop in this thread, so `asyncio.run` fails."""
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        fonts = Path(home, "fonts.conf")
        fonts.write_text(
            f"<fontconfig><dir>{UNPACKED}/usr/share/fonts</dir><cachedir>{home}</cachedir></fontconfig>"
        )
        libraries = [
            *UNPACKED.glob("lib/*-linux-gnu"),
            *UNPACKED.glob("usr/lib/*-linux-gnu"),
            *UNPACKED.glob("usr/lib/*-linux-gnu/pulseaudio"),
        ]
        changes = {
            "FONTCONFIG_FILE": fonts,
            "HOME": home,
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        }
        browser = playwright.chromium.launch(
            executable_path=UNPACKED / "usr/lib/chromium/chromium",
            args=[*_OPTIONS, *options],
            env=environment(changes),
        )
        with closing(browser):
            yield browser
