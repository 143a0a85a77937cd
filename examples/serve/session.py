"""Keep a sandbox between calls: python3 session.py SOCKET POLICY"""
import json
import sys
from urllib.parse import urlencode

from client import output, run, send


class Session:
    """A sandbox that lasts until its with block ends."""

    def __init__(self, path, **request):
        self.path = path
        self.id = json.loads(send(path, "POST", "/v1/sessions", json.dumps(request)))["id"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.send("DELETE", "")

    def send(self, method, route, data=None, **query):
        return send(self.path, method, f"/v1/sessions/{self.id}{route}?{urlencode(query)}", data)

    def run(self, command, **request):
        return run(self.path, session=self.id, command=command, **request)

    def type(self, run_id, text, close=False):
        self.send("POST", f"/runs/{run_id}/input", json.dumps({"data": text, "close": close}))

    def follow(self, run_id, offset=0):
        """Yield a command's output as it comes."""
        while True:
            part = json.loads(self.send("GET", f"/runs/{run_id}/output", offset=offset, wait="30s"))
            yield output(part, "data")
            if part["ended"]:
                return
            offset = part["next_offset"]

    def read(self, path):
        return self.send("GET", "/files", path=path)

    def write(self, path, data):
        self.send("PUT", "/files", data, path=path)


if __name__ == "__main__":
    with Session(sys.argv[1], policy=sys.argv[2]) as session:
        session.write("demo/greeting", b"hello\n")
        session.run("cd demo")
        reader = session.run("cat greeting -", background=True)["run_id"]
        session.type(reader, "world\n", close=True)
        for data in session.follow(reader):
            sys.stdout.buffer.write(data)
