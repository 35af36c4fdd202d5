"""A stock Firefox, driven over WebDriver BiDi. Playwright drives only a build of its own."""

import base64
import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import time

from PIL import Image
from websockets.sync.client import connect

FIREFOX = next(filter(None, map(shutil.which, ["firefox-esr", "firefox"])), None)


class Tab:
    def __init__(self, connection):
        self._connection = connection
        self.send("session.new", capabilities={})
        self._context = self.send("browsingContext.getTree")["contexts"][0]["context"]
        self._own("browsingContext.setViewport", viewport={"width": 1200, "height": 800})

    def send(self, method, **parameters):
        self._connection.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        reply = json.loads(self._connection.recv(60))
        assert reply["type"] == "success", reply
        return reply["result"]

    def goto(self, url):
        self._own("browsingContext.navigate", url=url, wait="complete")

    def wait_for(self, expression):
        """Its value, once that is true."""
        call = {"target": {"context": self._context}, "awaitPromise": False}
        for _ in range(1200):
            outcome = self.send("script.evaluate", expression=f"JSON.stringify(({expression}) ?? null)", **call)
            if outcome["type"] == "success" and (value := json.loads(outcome["result"]["value"])):
                return value
            time.sleep(0.05)
        raise TimeoutError(expression)

    def box(self, selector):
        return self.wait_for(f"document.querySelector({selector!r}).getBoundingClientRect()")

    def drag(self, selector, start=(0.5, 0.5), end=(0.5, 0.5)):
        """Between two fractions of an element. By default that is a click."""
        box = self.box(selector)
        first, last = (
            {"type": "pointerMove", "x": round(box["x"] + x * box["width"]), "y": round(box["y"] + y * box["height"])}
            for x, y in (start, end)
        )
        steps = [first, {"type": "pointerDown", "button": 0}, last, {"type": "pointerUp", "button": 0}]
        self._own("input.performActions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def choose_file(self, selector, path):
        (node,) = self._own("browsingContext.locateNodes", locator={"type": "css", "value": selector})["nodes"]
        self._own("input.setFiles", element={"sharedId": node["sharedId"]}, files=[str(path)])

    def screenshot(self):
        return Image.open(io.BytesIO(base64.b64decode(self._own("browsingContext.captureScreenshot")["data"])))

    def _own(self, method, **parameters):
        return self.send(method, context=self._context, **parameters)


@contextlib.contextmanager
def firefox_tab(profile):
    # With its proxy set to a closed port, Firefox reaches nothing but loopback.
    proxy = {"type": 1, "http": "127.0.0.1", "http_port": 1, "ssl": "127.0.0.1", "ssl_port": 1}
    preferences = (f'user_pref("network.proxy.{name}", {json.dumps(value)});\n' for name, value in proxy.items())
    (profile / "user.js").write_text("".join(preferences))
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"HOME": str(profile)}
    ) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, max_size=None) as connection:
                yield Tab(connection)
        finally:
            process.terminate()
