"""Runs real Helm with the settings that Pulumi's plugin gives Helm's library."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.testbeds.kubernetes.api import ApiError, active, ambient_kubeconfig, parse_kubeconfig

DEFAULT_TIMEOUT = 300
_PUBLISHED = {
    ("https://helm.dask.org", "dask-gateway", "2026.3.0"),
    ("https://hub.jupyter.org/helm-chart", "jupyterhub", "4.4.0"),
}
_SWITCHES = {
    "install": {"createNamespace": "--create-namespace", "replace": "--replace", "skipCrds": "--skip-crds"},
    "upgrade": {
        "cleanupOnFail": "--cleanup-on-fail",
        "resetValues": "--reset-values",
        "reuseValues": "--reuse-values",
    },
}
FLAGS = ("atomic", "skipAwait", "waitForJobs", *_SWITCHES["install"], *_SWITCHES["upgrade"])


def chart_folder(release):
    repo = (release.get("repositoryOpts") or {}).get("repo", "")
    chart, version = release["chart"], release["version"]
    if (repo.removesuffix("/"), chart, version) not in _PUBLISHED:
        raise ApiError(f'chart "{chart}" version "{version}" not found in {repo} repository')
    folder = Path(os.environ.get("TESTBED_CHARTS") or Path(__file__).parent / "charts") / chart
    description = folder / "Chart.yaml"
    if not description.exists() or yaml.safe_load(description.read_text())["version"] != version:
        raise ApiError(f"{folder} does not hold version {version} of the chart")
    return folder


def _kubeconfig(settings):
    """Helm's command takes neither a kubeconfig's text nor another cluster for a context."""
    given = settings.get("kubeconfig")
    config = parse_kubeconfig(given) if given else ambient_kubeconfig()
    context, cluster = active(config, settings)
    user = config["users"].get(context.get("user"), {})
    for entry in (cluster, user):
        for key in entry.keys() & {"certificate-authority", "client-certificate", "client-key"}:
            entry[key] = str(Path(entry[key]).absolute())
    return {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
    }


class Helm:
    """For one release, given as the resource's inputs, on the cluster of the provider's settings."""

    def __init__(self, settings, release):
        self._settings, self._release = settings, release
        self._waits = release["atomic"] or not release["skipAwait"]
        self._timing = [f"--timeout={release['timeout'] or DEFAULT_TIMEOUT}s", f"--wait={self._waits}"]

    def latest(self):
        """The last revision, whatever its status; None if there is none."""
        try:
            return json.loads(self._run("status", "--output=json"))
        except ApiError as error:
            if "release: not found" not in str(error):
                raise
            return None

    def deploy(self, verb):
        release = self._release
        options = [flag for key, flag in _SWITCHES[verb].items() if release[key]]
        options += [f"--atomic={release['atomic']}", *self._timing]
        if release["waitForJobs"] and not release["skipAwait"]:
            options.append("--wait-for-jobs")
        if verb == "upgrade":
            options.append(f"--history-max={release.get('maxHistory') or 0}")
        # Helm reads every number in a values file as a float, which is how the engine sends them.
        values = json.dumps(release["values"], ensure_ascii=False)
        self._run(verb, chart_folder(release), "--values=-", *options, stdin=values)

    def uninstall(self):
        self._run("uninstall", *self._timing)

    def _run(self, verb, *arguments, stdin=""):
        # Imported late, since the plugin starts for every Pulumi command and most never need it.
        from tests.testbeds.team.tools import HELM

        with tempfile.TemporaryDirectory() as home:
            kubeconfig = Path(home, "kubeconfig")
            kubeconfig.touch(0o600)
            kubeconfig.write_text(json.dumps(_kubeconfig(self._settings)))
            env = {name: value for name, value in os.environ.items() if not name.startswith("HELM_")}
            env |= {f"HELM_{part}_HOME": home for part in ("CACHE", "CONFIG", "DATA")}
            place = [f"--namespace={self._release['namespace']}", f"--kubeconfig={kubeconfig}"]
            done = subprocess.run(
                [HELM, verb, self._release["name"], *arguments, *place],
                env=env | {"KUBECACHEDIR": home},
                input=stdin,
                capture_output=True,
                encoding="utf-8",
            )
        if done.returncode:
            raise ApiError(done.stderr.strip())
        return done.stdout
