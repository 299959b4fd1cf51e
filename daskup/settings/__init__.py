"""What the user asked for: frozen models and the rules about them, with no I/O."""

from daskup.settings.model import Settings
from daskup.settings.parse import Findings, parse_settings
from daskup.settings.worker_options import WorkerOptions

__all__ = ["Findings", "Settings", "WorkerOptions", "parse_settings"]
