"""How much disk scripts' output may take. The files that scripts write are never removed."""

MOST_OUTPUT_BYTES = 10**9
FLOOD_NOTE = (
    f"The script was killed, as its output passed {MOST_OUTPUT_BYTES / 1e9:g} GB. "
    "Write large results to files."
)
