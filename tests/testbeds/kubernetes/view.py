"""A deployed stack as Kubernetes sees it."""

from tests.testbeds.commands import eventually


class View:
    def __init__(self, kube, stack):
        self._kube = kube
        self.outputs = stack.outputs()
        self.namespace = self.outputs["namespace"]
        self.name = self.outputs["connection"]["locator"]["cluster"]
        self.selector = f"app.kubernetes.io/instance={self.name}"

    def kubectl(self, *arguments, **options):
        return self._kube.kubectl(f"--namespace={self.namespace}", *arguments, **options)

    def get(self, kind, part=None):
        return self._kube.get(kind, f"{self.name}-{part}" if part else self.name, self.namespace)

    def pods(self, role="head,worker"):
        selector = f"{self.selector},app.kubernetes.io/component in ({role})"
        return {pod["metadata"]["name"]: pod for pod in self._kube.pods(self.namespace, selector)}

    def settled_pods(self, count):
        """Once the scheduler has placed or refused each."""

        def settled():
            pods = self.pods()
            return (
                len(pods) == count and all(pod["status"].get("conditions") for pod in pods.values()) and pods
            )

        return eventually(settled)

    def replicas(self):
        return [self.get("deployment", part)["spec"]["replicas"] for part in ("head", "worker")]

    def objects(self):
        kinds = "deployments,pods,pvc,services,secrets,configmaps,sa,roles,rolebindings,networkpolicies"
        listed = self._kube.kubectl("get", kinds, "--all-namespaces", "-l", self.selector, "-o", "name")
        return listed.stdout.split()
