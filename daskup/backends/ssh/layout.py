"""The files of a cluster on one host. A stored format. Hosts import it too, and the scripts name them.

DIRECTORY/CLUSTER-NODE/         the node's folder, with the files below
DIRECTORY/environments/NAME/    a private Python environment, which any stack may use
"""

import re

HEAD = "head"
LAUNCHER = "launcher.zip"
# The plan with its placeholders, and a digest of the one that the launcher has taken up.
TEMPLATE, TEMPLATE_IN_USE = "template.json", "template-in-use"
# The head's ports, once it has chosen them.
PORTS = "ports.json"
LAUNCHER_LOG = "logs/launcher.log"


def node_name(host: str) -> str:
    """Of a host other than the first."""
    return re.sub(r"[^\w.-]+", "-", host.removeprefix("ssh://").rpartition("@")[2]).strip("-")
