"""moto, behind a front that records who called what, and gives set answers for what moto lacks."""

import io
import json
import re
import sys
import time
from urllib.parse import parse_qsl

from moto.ec2.models.launch_templates import LaunchTemplate, LaunchTemplateBackend
from moto.ec2.utils import parse_user_data
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.s3.responses import S3Response
from werkzeug.serving import run_simple

from tests.testbeds.aws import capacity, simulator
from tests.testbeds.aws.facts import facts_of, policies_of
from tests.testbeds.aws.iam_requests import requests_of
from tests.testbeds.aws.image_builder import ImageBuilder


class _State:
    def __init__(self):
        self.answers = {}
        self.builder = ImageBuilder()
        self.base_ami = None
        self.expired = []
        # By access key, the role to whose policies S3 holds it.
        self.roles = {}
        # The groups whose machines still run, although moto may have dropped their instances.
        self.occupied = []


moto = DomainDispatcherApplication(create_backend_app)
calls = []
state = _State()


def _keep_own_tags_out_of_the_template(real):
    def create(self, name, description, data, own_tags):
        specifications = data.get("TagSpecifications", [])
        data["TagSpecifications"] = [each for each in specifications if each["ResourceType"] not in own_tags]
        return real(self, name, description, data, own_tags)

    return create


def _take_tags_at_creation(real):
    def put(self, request, bucket_name, querystring):
        response = real(self, request, bucket_name, querystring)
        body = self.body.decode() if isinstance(self.body, bytes) else self.body or ""
        if "<CreateBucketConfiguration" in body:
            self.backend.put_bucket_tagging(
                bucket_name, dict(re.findall("<Key>(.*?)</Key><Value>(.*?)</Value>", body))
            )
        return response

    return put


def _parse_user_data_of_later_versions(real):
    def create(self, data, description):
        if type(data.get("UserData")) is str:
            data["UserData"] = parse_user_data(data["UserData"])
        return real(self, data, description)

    return create


# Without this, moto cannot launch from a template's second version.
LaunchTemplate.create_version = _parse_user_data_of_later_versions(LaunchTemplate.create_version)
# Two places where moto mislays tags, which would make a second `up` set them again.
LaunchTemplateBackend.create_launch_template = _keep_own_tags_out_of_the_template(
    LaunchTemplateBackend.create_launch_template
)
S3Response._bucket_response_put = _take_tags_at_creation(S3Response._bucket_response_put)


def _call_in(environ):
    signer = re.search(r"Credential=([^/]+)/\d+/[^/]+/([^/]+)/", environ.get("HTTP_AUTHORIZATION", ""))
    if not signer:
        return None

    def body():
        content = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        environ["wsgi.input"] = io.BytesIO(content)
        return content.decode()

    key, service, path = *signer.groups(), environ["PATH_INFO"]
    query = dict(parse_qsl(environ["QUERY_STRING"], keep_blank_values=True))
    operation, parameters = environ.get("HTTP_X_AMZ_TARGET", "").rpartition(".")[2], {}
    if service == "s3":
        parameters = {"Keys": re.findall("<Key>(.*?)</Key>", body())} if "delete" in query else {}
    elif service == "imagebuilder":
        operation, _, tagged = path[1:].replace("tags/", "TagResource/").partition("/")
        parameters = query | json.loads(body() or "{}") | ({"resourceArn": tagged} if tagged else {})
    elif operation:
        parameters = json.loads(body() or "{}")
    else:
        parameters = dict(parse_qsl(body()))
        operation = parameters.get("Action", "")
    call = {"key": key, "service": service, "operation": operation, "parameters": parameters}
    call |= {"request": [environ["REQUEST_METHOD"], path], "query": query}
    call["facts"] = facts_of(call) if key != "test-key" else {}
    if service == "imagebuilder":
        call["facts"]["arn"] = state.builder.arn_in(operation, parameters)
    return call


def _s3_refuses(call):
    """S3 admits that an object is missing only to those who may list it."""
    if call["service"] != "s3" or call["key"] not in state.roles:
        return False
    requests = requests_of(call)
    if call["facts"].get("is_missing") and requests[0].action == "s3:GetObject":
        bucket, _, key = requests[0].resource.partition("/")
        requests.append(simulator.Request("s3:ListBucket", bucket, (("s3:prefix", key),)))
    policies, boundary = policies_of(state.roles[call["key"]])
    return simulator.denied(policies, requests, boundary)


def _simulate_principal_policy(parameters):
    context = tuple(
        (value, parameters[name.replace("ContextKeyName", "ContextKeyValues.member.1")])
        for name, value in parameters.items()
        if name.endswith("ContextKeyName")
    )
    request = simulator.Request(
        parameters["ActionNames.member.1"], parameters["ResourceArns.member.1"], context
    )
    policies, boundary = policies_of(parameters["PolicySourceArn"])
    decision = "implicitDeny" if simulator.denied(policies, [request], boundary) else "allowed"
    results = (
        f"<EvaluationResults><member><EvalDecision>{decision}</EvalDecision></member></EvaluationResults>"
    )
    return f"<R><SimulatePrincipalPolicyResult>{results}</SimulatePrincipalPolicyResult></R>"


def _own_answer(call):
    """A status and a body, or None to leave it to moto."""
    if call["key"] in state.expired:
        return 400, '{"__type": "ExpiredTokenException"}'
    if answer := state.answers.get(call["operation"]):
        return answer
    if state.base_ami and call["parameters"].get("Name", "").startswith("/aws/service/deeplearning/"):
        return 200, json.dumps({"Parameter": {"Value": state.base_ami}})
    if _s3_refuses(call):
        return 403, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
    if call["operation"] == "SimulatePrincipalPolicy":
        return 200, _simulate_principal_policy(call["parameters"])
    if call["operation"] == "DescribeScalingActivities":
        return 200, capacity.describe_activities(call["parameters"]["AutoScalingGroupName"])
    if call["operation"] == "GetEbsDefaultKmsKeyId":
        return 200, "<R><kmsKeyId>alias/aws/ebs</kmsKeyId></R>"
    if call["service"] == "imagebuilder":
        status, body = state.builder.answer(call["operation"], call["parameters"])
        return status, json.dumps(body if status == 200 else {"__type": body, "message": body})
    return None


def _wait_for_machines(group):
    """A real group outlasts its instances, and so their last uploads. boto3 waits 60 s for an answer."""
    deadline = time.monotonic() + 50
    while group in state.occupied and time.monotonic() < deadline:
        time.sleep(0.1)


def front(environ, start_response):
    def reply(status, body):
        kind = "text/xml" if body.startswith("<") else "application/x-amz-json-1.1"
        start_response(f"{status} Set", [("Content-Type", kind), ("Content-Length", str(len(body.encode())))])
        return [body.encode()]

    if environ["PATH_INFO"] == "/testbed":
        change = json.load(io.BytesIO(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))))
        if change.get("reset"):
            state.__init__()
        if "sold_out" in change or change.get("reset"):
            capacity.sell_out(change.get("sold_out", []))
        state.answers.update(change.get("answers", {}))
        state.roles.update(change.get("roles", {}))
        state.base_ami = change.get("base_ami", state.base_ami)
        state.occupied = change.get("occupied", state.occupied)
        state.expired += change.get("expired", [])
        state.builder.bakes_fail = change.get("bakes_fail", state.builder.bakes_fail)
        made = calls[:] if change.get("take_calls") else []
        del calls[: len(made)]
        return reply(200, json.dumps({"calls": made, "image_builder": state.builder.resources}))

    if call := _call_in(environ):
        calls.append(call)
        if answer := _own_answer(call):
            return reply(*answer)
    answer = moto(environ, start_response)
    if call and call["operation"] == "DeleteAutoScalingGroup":
        _wait_for_machines(call["parameters"]["AutoScalingGroupName"])
    return answer


if __name__ == "__main__":
    run_simple("127.0.0.1", int(sys.argv[1]), front, threaded=True)
