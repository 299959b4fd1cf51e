"""One person at the hub, in a browser."""

import signal
import subprocess
from contextlib import contextmanager

from tests.testbeds.commands import DASKUP, environment

# Jupyter's own protocol, from the page, so that the browser's login is what counts.
_EXECUTE = """async ([base, code]) => {
    const xsrf = document.cookie.match(/_xsrf=([^;]*)/)[1];
    const made = await fetch(`${base}api/kernels`, {method: "POST", headers: {"X-XSRFToken": xsrf}});
    const {id} = await made.json();
    const socket = new WebSocket(`ws://${location.host}${base}api/kernels/${id}/channels`);
    const header = {msg_id: "1", msg_type: "execute_request", session: "1", username: "", version: "5.3"};
    const content = {code, silent: false};
    const request = {header, parent_header: {}, metadata: {}, channel: "shell", content};
    socket.onopen = () => socket.send(JSON.stringify(request));
    let said = "";
    return new Promise((resolve, reject) => {
        socket.onclose = () => reject(new Error(`the kernel went away: ${said}`));
        socket.onmessage = event => {
            const {content, parent_header} = JSON.parse(event.data);
            if (parent_header.msg_id != "1") return;
            if (content.name == "stdout") said += content.text;
            if (content.traceback) reject(new Error(said + content.traceback.join("\\n")));
            if (content.execution_state == "idle") resolve(said);
        };
    });
}"""


@contextmanager
def hub_tunnel(stack):
    command = [*DASKUP, "hub", "--no-browser"]
    with subprocess.Popen(
        command, cwd=stack.folder, env=environment(stack.env), stdout=subprocess.PIPE
    ) as hub:
        try:
            yield hub.stdout.readline().decode().strip()
        finally:
            hub.send_signal(signal.SIGINT)
    assert hub.returncode == 0


class Visitor:
    def __init__(self, browser, address, name):
        self.name, self._address = name, address
        self.page = browser.new_context(base_url=address).new_page()
        self.page.set_default_timeout(240_000)

    def logs_in(self, password):
        self.page.goto("/hub/login")
        self.page.fill("#username_input", self.name)
        self.page.fill("#password_input", password)
        with self.page.expect_navigation():
            self.page.click("#login_submit")
        return self.is_logged_in()

    def is_logged_in(self):
        self.page.goto("/hub/home")
        return "/hub/login" not in self.page.url

    def start_server(self):
        self.page.goto("/hub/spawn")
        self.page.get_by_role("button", name="Start").click()
        self.page.wait_for_selector("#jp-main-dock-panel")

    def run(self, code):
        return self.page.evaluate(_EXECUTE, [f"/user/{self.name}/", code])

    def fetch(self, path):
        """The status and the text, with the browser's cookies."""
        reply = self.page.request.get(path, max_redirects=0)
        return reply.status, reply.text()
