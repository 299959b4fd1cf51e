"""Every dynamic provider, under its stored name.

Pulumi's state records this module's name and each class's, and `destroy` imports them: neither may ever
change. The classes hold no state, and their properties carry a `format`.
"""

from daskup.infra.providers import aws, common, kubernetes, local, slurm, team


class TokenProvider(common.Token): ...


class CertificatesProvider(common.Certificates): ...


class ReadyProvider(common.Ready): ...


class LocalClaimProvider(local.Claim): ...


class LocalHeadProvider(local.Head): ...


class AwsSweeperProvider(aws.Leftovers): ...


class AwsBakedAmiProvider(aws.BakedAmi): ...


class AwsFleetProvider(aws.Fleet): ...


class KubernetesClaimProvider(kubernetes.Claim): ...


class KubernetesFleetProvider(kubernetes.Fleet): ...


class KeptBucketProvider(kubernetes.KeptBucket): ...


class SlurmClaimProvider(slurm.Claim): ...


class SlurmJobProvider(slurm.Job): ...


class PasswordsProvider(team.Passwords): ...


class TeamReadyProvider(team.Ready): ...


class GatewayClustersProvider(team.GatewayClusters): ...


class HomesProvider(team.Homes): ...
