"""Firefox as it is installed, driven by WebDriver BiDi. Playwright needs a build of its own, or a newer one."""

import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

_PATIENCE_S = 120
_OFFLINE = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}


class Tab:
    def __init__(self, socket):
        self.socket = socket
        self.numbers = count(1)
        self.complaints = []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **parameters):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (answer := json.loads(self.socket.recv(_PATIENCE_S))).get("id") != number:
            self.complaints.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, path, width, height):
        self.send("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height})
        self.send("browsingContext.navigate", context=self.context, url=path.as_uri(), wait="complete")
        self.evaluate("""new Promise(function wait(done) {
            if (document.querySelector('[aria-busy]')) setTimeout(wait, 20, done); else done(null);
        })""")

    def evaluate(self, expression):
        """As Playwright's, for a value that JSON can hold."""
        expression = f"Promise.resolve({expression}).then(value => JSON.stringify(value ?? null))"
        answer = self.send(
            "script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def drag(self, selector, *paths, pointer="mouse"):
        """One pointer for each path, whose points are in pixels from the element's top left corner."""
        box = self.evaluate(f"""(element => {{
            element.scrollIntoView({{block: 'center'}});
            return element.getBoundingClientRect();
        }})(document.querySelector({json.dumps(selector)}))""")
        sources = []
        for number, path in enumerate(paths):
            first, *others = [
                {"type": "pointerMove", "x": round(box["x"] + x), "y": round(box["y"] + y)} for x, y in path
            ]
            actions = [first, {"type": "pointerDown", "button": 0}, *others, {"type": "pointerUp", "button": 0}]
            kind = {"type": "pointer", "id": f"{pointer} {number}", "parameters": {"pointerType": pointer}}
            sources.append(kind | {"actions": actions})
        self.send("input.performActions", context=self.context, actions=sources)

    def click(self, selector):
        self.drag(selector, [(6, 6)])


@contextmanager
def started(program, profile):
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _OFFLINE.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(match[0] for line in process.stderr if (match := re.search(r"ws://127\S+", line)))
            with connect(f"{address}/session", max_size=None, proxy=None, open_timeout=_PATIENCE_S) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
