"""Turns a recorded call into the requests that IAM would judge.

Those beyond the call's own action, such as PassRole and the use of a key, follow AWS's guides.
"""

import re

from tests.testbeds.aws.simulator import ACCOUNT, USER_ID, Request, resource_kinds

_REGION = "us-east-1"
_EC2_KINDS = {
    "ami": "image",
    "eipalloc": "elastic-ip",
    "eni": "network-interface",
    "i": "instance",
    "igw": "internet-gateway",
    "lt": "launch-template",
    "rtb": "route-table",
    "sg": "security-group",
    "sgr": "security-group-rule",
    "snap": "snapshot",
    "subnet": "subnet",
    "vpc": "vpc",
    "vpce": "vpc-endpoint",
}
# By the word in the query. The verb comes from the method.
_OF_BUCKET = {
    "accelerate": "AccelerateConfiguration",
    "acl": "BucketAcl",
    "cors": "BucketCORS",
    "encryption": "EncryptionConfiguration",
    "lifecycle": "LifecycleConfiguration",
    "location": "BucketLocation",
    "logging": "BucketLogging",
    "object-lock": "BucketObjectLockConfiguration",
    "policy": "BucketPolicy",
    "replication": "ReplicationConfiguration",
    "requestPayment": "BucketRequestPayment",
    "tagging": "BucketTagging",
    "versioning": "BucketVersioning",
    "website": "BucketWebsite",
}


def requests_of(call):
    if call["service"] == "s3":
        return list(_s3(call))
    if call["service"] == "sts":  # Anyone may ask who they are, and a role's trust decides who assumes it.
        return []
    action = f"{call['service']}:{call['operation']}"
    if not resource_kinds(action) or call["service"] in ("pricing", "servicequotas"):
        quota = _arn("servicequotas", f"ec2/{call['parameters'].get('QuotaCode')}")
        return [Request(action, quota if call["service"] == "servicequotas" else "*")]
    return list(_BY_SERVICE[call["service"]](action, call["parameters"], call["facts"]))


def _arn(service, resource):
    return f"arn:aws:{service}:{'' if service == 'iam' else _REGION}:{ACCOUNT}:{resource}"


def _tagged(prefix, tags):
    return tuple((f"{prefix}/{key}", value) for key, value in tags.items())


def _with_key(action, facts, service, *context):
    if str(facts.get("key")).startswith("arn:"):
        yield Request(
            action, facts["key"], (("kms:ViaService", f"{service}.{_REGION}.amazonaws.com"), *context)
        )


def _service_role(service):
    """The first use of the service in an account makes it."""
    name = f"{service}.amazonaws.com"
    role = _arn("iam", f"role/aws-service-role/{name}/AWSServiceRole")
    return Request("iam:CreateServiceLinkedRole", role, (("iam:AWSServiceName", name),))


def _pass(role):
    return Request("iam:PassRole", role, (("iam:PassedToService", "ec2.amazonaws.com"),))


def _ec2(action, parameters, facts):
    kinds = resource_kinds(action)
    new = {value for name, value in parameters.items() if re.match(r"TagSpecification\..*Type$", name)}
    new_tags = {
        value: parameters.get(name.removesuffix("Key") + "Value", "")
        for name, value in parameters.items()
        if re.match(r"TagSpecification\..*Key$", name)
    }

    def request(action, kind, name, context=()):
        owner = "" if kind in ("image", "snapshot") else ACCOUNT
        return Request(action, f"arn:aws:ec2:{_REGION}:{owner}:{kind}/{name}", context)

    seen = set()
    for name, tags in facts["tags"].items():
        if (kind := _EC2_KINDS.get(name.partition("-")[0])) in kinds:
            seen.add(kind)
            yield request(
                action, kind, name, _tagged("aws:ResourceTag", tags) + _tagged("ec2:ResourceTag", tags)
            )
    for kind in new:
        asked = _tagged("aws:RequestTag", new_tags)
        yield request(action, kind, "new", asked)
        yield request("ec2:CreateTags", kind, "new", (("ec2:CreateAction", action[4:]), *asked))
    # One that the call names only indirectly is taken to have no tags.
    needed = {kind for kind in kinds if kinds[kind]} or (set() if seen | new else set(kinds))
    yield from (request(action, kind, "unnamed") for kind in needed - seen - new)
    if "role" in facts:
        yield _pass(facts["role"])


def _autoscaling(action, parameters, facts):
    name = parameters.get("AutoScalingGroupName") or parameters.get("Tags.member.1.ResourceId")
    group = f"autoScalingGroup:an-id:autoScalingGroupName/{name or facts.get('group')}"
    yield Request(action, _arn("autoscaling", group))
    if action.endswith("CreateAutoScalingGroup"):
        yield _service_role("autoscaling")
    if "template" in facts:  # Auto Scaling checks that the caller could launch from it.
        tagged = {f"TagSpecification.{kind}.ResourceType": kind for kind in ("instance", "volume")}
        # A network interface brings its own subnet and groups, which the other group's template names.
        yield from (each for each in _ec2("ec2:RunInstances", tagged, facts) if _is_named_or_new(each))


def _is_named_or_new(request):
    return not request.resource.endswith(("subnet/unnamed", "security-group/unnamed"))


def _iam(action, parameters, _facts):
    role = parameters.get("PolicySourceArn") or _arn("iam", f"role/{parameters.get('RoleName')}")
    profile = _arn("iam", f"instance-profile/{parameters.get('InstanceProfileName')}")
    resource = profile if "instance-profile" in resource_kinds(action) else role
    boundary = parameters.get("PermissionsBoundary")
    yield Request(action, resource, (("iam:PermissionsBoundary", boundary),) if boundary else ())
    if action.startswith("iam:Create") and "Tags.member.1.Key" in parameters:
        yield Request(action.replace("Create", "Tag"), resource)
    if action == "iam:AddRoleToInstanceProfile":
        yield _pass(role)


def _ssm(action, parameters, facts):
    own = (("ssm:resourceTag/aws:ssmmessages:session-id", USER_ID),)
    if action == "ssm:StartSession":
        tags = _tagged("ssm:resourceTag", facts["tags"][parameters["Target"]])
        checked = ("ssm:SessionDocumentAccessCheck", "true")
        yield Request(action, _arn("ec2", f"instance/{parameters['Target']}"), (checked, *tags))
        yield Request(action, f"arn:aws:ssm:{_REGION}::document/{parameters['DocumentName']}")
        # The plugin's own calls.
        yield Request("ssmmessages:OpenDataChannel", "*")
        yield Request("ssm:ResumeSession", _arn("ssm", "session/alice-1"), own)
    elif action.endswith("Session"):
        yield Request(action, _arn("ssm", "session/alice-1"), own)
    else:
        for name in parameters.get("Names") or [parameters.get("Name") or parameters["ResourceId"]]:
            owner = "" if name.startswith("/aws/") else ACCOUNT
            yield Request(action, resource := f"arn:aws:ssm:{_REGION}:{owner}:parameter{name}")
        if action == "ssm:PutParameter":
            yield from _with_key("kms:Encrypt", facts, "ssm")
            yield from [Request("ssm:AddTagsToResource", resource)] * bool(parameters.get("Tags"))
        elif parameters.get("WithDecryption"):
            yield from _with_key("kms:Decrypt", facts, "ssm")


def _kms(action, parameters, facts):
    yield Request(action, facts["key"])


def _logs(action, parameters, _facts):
    group = parameters.get("resourceArn") or _arn("logs", f"log-group:{parameters['logGroupName']}")
    yield Request(action, group)
    if action == "logs:CreateLogGroup" and parameters.get("tags"):
        yield Request("logs:TagResource", group)


def _image_builder(action, parameters, facts):
    yield Request(action, facts["arn"])
    if not action.startswith("imagebuilder:Create"):
        return
    yield Request("imagebuilder:TagResource", facts["arn"])
    yield _service_role("imagebuilder")
    for component in parameters.get("components", ()):
        yield Request("imagebuilder:GetComponent", component["componentArn"])
        yield Request("ec2:DescribeImages", "*")
    if action.endswith("CreateImage"):
        role = "role/aws-service-role/imagebuilder.amazonaws.com/AWSServiceRoleForImageBuilder"
        yield Request("iam:GetRole", _arn("iam", role))
        for part in ("imageRecipe", "infrastructureConfiguration", "distributionConfiguration"):
            yield Request(f"imagebuilder:Get{part[0].upper()}{part[1:]}", parameters[f"{part}Arn"])
    if "role" in facts:
        yield _pass(facts["role"])
        yield Request(
            "iam:GetInstanceProfile", _arn("iam", f"instance-profile/{parameters['instanceProfileName']}")
        )


def _s3(call):
    (method, path), query, facts = call["request"], call["query"], call["facts"]
    if path.startswith("/v20180820/tags/"):
        action = {"GET": "ListTagsForResource", "POST": "TagResource", "DELETE": "UntagResource"}[method]
        yield Request(f"s3:{action}", path.removeprefix("/v20180820/tags/"))
        return
    name, _, key = path[1:].partition("/")
    bucket = f"arn:aws:s3:::{name}"
    if key:
        reads = method in ("GET", "HEAD")
        ending = "AbortMultipartUpload" if "uploadId" in query else "DeleteObject"
        action = "GetObject" if reads else ending if method == "DELETE" else "PutObject"
        yield Request(f"s3:{action}", f"{bucket}/{key}")
        uses = {"GET": ["Decrypt"], "PUT": ["GenerateDataKey"], "POST": ["GenerateDataKey", "Decrypt"]}
        for use in uses.get(method, ()):
            yield from _with_key(f"kms:{use}", facts, "s3", ("kms:EncryptionContext:aws:s3:arn", bucket))
    elif "uploads" in query:
        yield Request("s3:ListBucketMultipartUploads", bucket)
    elif "delete" in query:
        yield from (Request("s3:DeleteObject", f"{bucket}/{each}") for each in call["parameters"]["Keys"])
    elif part := next((_OF_BUCKET[word] for word in query if word in _OF_BUCKET), None):
        yield Request(f"s3:{'Get' if method == 'GET' else 'Put'}{part}", bucket)
    elif method in ("GET", "HEAD"):
        prefix = (("s3:prefix", query["prefix"]),) if "prefix" in query else ()
        yield Request("s3:ListBucketVersions" if "versions" in query else "s3:ListBucket", bucket, prefix)
    else:
        actions = {"PUT": ["CreateBucket", "TagResource"], "DELETE": ["DeleteBucket"]}[method]
        yield from (Request(f"s3:{action}", bucket) for action in actions)


_BY_SERVICE = {
    "autoscaling": _autoscaling,
    "ec2": _ec2,
    "iam": _iam,
    "imagebuilder": _image_builder,
    "kms": _kms,
    "logs": _logs,
    "ssm": _ssm,
}
