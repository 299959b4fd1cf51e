"""moto, behind a front that records who called what, and gives set answers for what moto lacks."""

import io
import json
import re
import sys
from urllib.parse import parse_qs

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

moto = DomainDispatcherApplication(create_backend_app)
calls = []
answers = {}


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
        calls.append({**call, "request": request, "agent": environ.get("HTTP_USER_AGENT", "")})
    return reply(*answers[operation]) if answers.get(operation) else moto(environ, start_response)


if __name__ == "__main__":
    run_simple("127.0.0.1", int(sys.argv[1]), front, threaded=True)
