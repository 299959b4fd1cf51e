"""People's homes on GKE, where the cluster goes with `destroy` and only disks can stay."""

from daskup.backends.kubernetes.hub_layout import HOME_LABELS
from daskup.backends.kubernetes.layout import Names
from daskup.k8s.templates import Manifest, render
from daskup.settings.model import Settings

HOME_CLASS = "daskup-homes"


def home_objects(settings: Settings, names: Names, project: str, zone: str) -> dict[str, Manifest]:
    parts = {"home-class": render("hub", "home-class", names, name=HOME_CLASS)}
    for claim, disk in (settings.gke.home_disks or {}).items():
        values = {
            "claim": claim,
            "disk": disk,
            "handle": f"projects/{project}/zones/{zone}/disks/{disk}",
            "size": f"{settings.jupyterhub.home_size}Gi",
            "home_class": HOME_CLASS,
            "home_labels": HOME_LABELS,
        }
        for part in ("kept-volume", "kept-claim"):
            parts[f"{part}-{claim}"] = render("hub", part, names, **values)
    return parts
