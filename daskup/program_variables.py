"""The variables through which the `daskup` command talks to the Pulumi program and its providers."""

# Pulumi has one exit status for every failure. The program touches the file named here on bad settings.
SETTINGS_MARKER = "DASKUP_BAD_SETTINGS_MARKER"
# Set where the stack is in private state.
PRIVATE_STATE = "DASKUP_PRIVATE_STATE"
# Set where a stopped cluster is not to count as a change.
KEEP_STOPPED = "DASKUP_KEEP_STOPPED"
# A file that appears at Ctrl-C. Pulumi tells no dynamic provider, whose wait would go on to its deadline.
CANCEL_MARKER = "DASKUP_CANCEL_MARKER"
