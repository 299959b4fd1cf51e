"""The AMI: a given one, a kept one, or a new one from Image Builder."""

from typing import Any

import pulumi
from pulumi_aws import cloudwatch, imagebuilder

from daskup.backends.aws.account import AwsError
from daskup.backends.aws.layout import CLUSTER_TAG, RECIPE_TAG
from daskup.infra.aws import rights
from daskup.infra.aws.dynamic import AwsBakedAmi
from daskup.infra.aws.network import Network
from daskup.infra.aws.scope import Scope, after

# For the base, the image and its packages. Only blocks that were written count in a snapshot.
BAKED_DISK_GIB = 100
_RESERVED_TAGS = ("Name", "CreatedBy", "Ec2ImageBuilderArn", "Tags")
# The second managed policy allows these on every parameter, and a bake runs users' packages.
_NO_PARAMETERS = {"Effect": "Deny", "Action": ["ssm:GetParameter*"], "Resource": ["*"]}
_MANAGED_POLICIES = ("EC2InstanceProfileForImageBuilder", "AmazonSSMManagedInstanceCore")


def provide_ami(scope: Scope, network: Network, bucket: Any, sweeper: pulumi.Resource) -> pulumi.Output[str]:
    site = scope.site
    if site.ami and not (site.recipe and _baked_here(scope, site.recipe.hash)):
        ami: pulumi.Output[str] = pulumi.Output.from_input(site.ami.id)
    else:
        ami = _bake(scope, network, bucket, sweeper)
    if site.recipe:
        scope.make(AwsBakedAmi, "ami", ami=ami, keep=scope.aws.keep_ami, **scope.dynamic_properties())
    return ami


def _baked_here(scope: Scope, recipe: str) -> bool:
    """Then the bake's resources are in the stack, and dropping them would make a second `up` a change."""
    try:
        scope.site.account.call("iam", "get_role", RoleName=scope.names.builder(recipe))
    except AwsError as error:
        if error.code != "NoSuchEntity":
            raise pulumi.RunError(str(error)) from None
        return False
    return True


def _bake(scope: Scope, network: Network, bucket: Any, sweeper: pulumi.Resource) -> pulumi.Output[str]:
    recipe, builder, base = scope.site.recipe, scope.site.builder, scope.site.base or scope.site.ami
    assert recipe
    assert builder
    assert base
    # Image Builder's resources cannot be edited. Other inputs give other names, and so other resources.
    name, part = scope.names.builder(recipe.hash), f"bake-{recipe.hash}"

    def fixed(*properties: str) -> pulumi.ResourceOptions:
        """Neither a newer daskup nor a newer base AMI may bake again."""
        return pulumi.ResourceOptions(ignore_changes=list(properties))

    logs = rights.allow(["s3:PutObject"], f"{rights.bucket_arn(scope, scope.names.bucket)}/bake/*")
    profile = rights.instance_profile(
        scope,
        part,
        name,
        [logs, _NO_PARAMETERS, *rights.pull_statements(scope, recipe.image)],
        _MANAGED_POLICIES,
    )
    component = scope.tagged(
        imagebuilder.Component,
        part,
        fixed("data"),
        name=name,
        version="1.0.0",
        platform="Linux",
        data=recipe.component(),
    )
    disk = {
        "volume_size": max(BAKED_DISK_GIB, base.size_gib),
        "volume_type": "gp3",
        "delete_on_termination": "true",
    }
    image_recipe = scope.tagged(
        imagebuilder.ImageRecipe,
        part,
        fixed("parentImage", "blockDeviceMappings"),
        name=name,
        version="1.0.0",
        parent_image=base.id,
        components=[{"component_arn": component.arn}],
        block_device_mappings=[{"device_name": base.root_device, "ebs": disk}],
        ami_tags={CLUSTER_TAG: scope.names.cluster},
        systems_manager_agent={"uninstall_after_build": False},
    )
    infrastructure = scope.tagged(
        imagebuilder.InfrastructureConfiguration,
        part,
        name=name,
        instance_profile_name=profile.name,
        instance_types=[builder.name],
        subnet_id=network.subnet_id,
        security_group_ids=[network.security_group_id],
        instance_metadata_options={"http_tokens": "required"},
        logging={"s3_logs": {"s3_bucket_name": bucket.bucket, "s3_key_prefix": "bake"}},
        resource_tags={key: value for key, value in scope.tags.items() if key not in _RESERVED_TAGS},
        terminate_instance_on_failure=True,
    )
    naming = {
        "name": f"daskup-{recipe.hash}-{{{{ imagebuilder:buildDate }}}}",
        "ami_tags": {**scope.tags, RECIPE_TAG: recipe.hash},
    }
    distribution = scope.tagged(
        imagebuilder.DistributionConfiguration,
        part,
        name=name,
        distributions=[{"region": scope.site.region, "ami_distribution_configuration": naming}],
    )
    # Image Builder would make this itself, and leave it behind.
    log_group = scope.tagged(
        cloudwatch.LogGroup, part, name=f"/aws/imagebuilder/{name}", retention_in_days=30
    )
    # Pulumi would only update a resource whose creation failed halfway. A failed bake must run again.
    patience = pulumi.ResourceOptions(
        custom_timeouts=pulumi.CustomTimeouts(create="3h"), replace_on_changes=["#initerror"]
    )
    image = scope.tagged(
        imagebuilder.Image,
        part,
        patience.merge(after(sweeper, log_group)),
        image_recipe_arn=image_recipe.arn,
        infrastructure_configuration_arn=infrastructure.arn,
        distribution_configuration_arn=distribution.arn,
        image_tests_configuration={"image_tests_enabled": True},
    )
    ami: pulumi.Output[str] = image.output_resources[0].amis[0].image
    return ami
