"""moto, behind a front that records who called what, and gives set answers for what moto lacks."""

import io
import json
import re
import sys
from urllib.parse import parse_qs

from moto.ec2.models.launch_templates import LaunchTemplate, LaunchTemplateBackend
from moto.ec2.utils import parse_user_data
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.s3.responses import S3Response
from werkzeug.serving import run_simple

moto = DomainDispatcherApplication(create_backend_app)
calls = []
answers = {}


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


def front(environ, start_response):
    def reply(status, body):
        kind = "text/xml" if body.startswith("<") else "application/x-amz-json-1.1"
        start_response(f"{status} Set", [("Content-Type", kind), ("Content-Length", str(len(body.encode())))])
        return [body.encode()]

    if environ["PATH_INFO"] == "/testbed":
        change = json.load(io.BytesIO(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))))
        if change.get("reset"):
            answers.clear()
        answers.update(change.get("answers", {}))
        made, calls[:] = list(calls), []
        return reply(200, json.dumps(made))

    operation, parameters = environ.get("HTTP_X_AMZ_TARGET", "").rpartition(".")[2], {}
    if environ.get("CONTENT_TYPE", "").startswith("application/x-www-form-urlencoded"):
        body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        environ["wsgi.input"] = io.BytesIO(body)
        parameters = {name: values[0] for name, values in parse_qs(body.decode()).items()}
        operation = parameters.get("Action", "")
    if signer := re.search(r"Credential=([^/]+)/\d+/[^/]+/([^/]+)/", environ.get("HTTP_AUTHORIZATION", "")):
        call = {"key": signer[1], "service": signer[2], "operation": operation, "parameters": parameters}
        request = [environ["REQUEST_METHOD"], environ["PATH_INFO"]]
        calls.append({**call, "request": request})
    return reply(*answers[operation]) if answers.get(operation) else moto(environ, start_response)


if __name__ == "__main__":
    run_simple("127.0.0.1", int(sys.argv[1]), front, threaded=True)
