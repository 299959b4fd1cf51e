"""Every dynamic provider, under its stored name.

Pulumi's state records this module's name and each class's, and `destroy` imports them: neither may ever
change. The classes hold no state, and their properties carry a `format`.
"""

from daskup.infra.aws import providers as aws
from daskup.infra.gke import providers as gke
from daskup.infra.kubernetes import cleanup_providers as cleanup
from daskup.infra.kubernetes import departures
from daskup.infra.kubernetes import hub_providers as hub
from daskup.infra.kubernetes import providers as kubernetes
from daskup.infra.local import providers as local
from daskup.infra.providers import common, job_guard, results
from daskup.infra.slurm import providers as slurm


class TokenProvider(common.Token): ...


class CertificatesProvider(common.Certificates): ...


class JobGuardProvider(job_guard.JobGuard): ...


class ResultsProvider(results.Results): ...


class ReadyProvider(common.Ready): ...


class LocalClaimProvider(local.Reservation): ...


class LocalHeadProvider(local.Cluster): ...


class AwsSweeperProvider(aws.StrayInstances): ...


class AwsBakedAmiProvider(aws.BakedAmi): ...


class AwsAddressLinkProvider(aws.AddressLink): ...


class AwsFleetProvider(aws.Cluster): ...


class KubernetesClaimProvider(kubernetes.Reservation): ...


class KubernetesFleetProvider(kubernetes.Cluster): ...


class NamespaceCleanupProvider(cleanup.NamespaceCleanup): ...


class KeptBucketProvider(gke.KeptBucket): ...


class SlurmClaimProvider(slurm.Reservation): ...


class SlurmJobProvider(slurm.Cluster): ...


class PasswordsProvider(hub.Passwords): ...


class TeamReadyProvider(hub.Ready): ...


class GatewayClustersProvider(hub.GatewayClusters): ...


class DeparturesProvider(departures.Departures): ...


class HomesProvider(hub.Homes): ...
