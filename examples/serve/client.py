"""Run a command through sandboxd serve: python3 client.py SOCKET POLICY COMMAND [ARG...]"""
import base64
import http.client
import json
import socket
import sys


def send(path, method, route, data=None):
    """Return the answer's bytes, or raise if the server refuses."""
    conn = http.client.HTTPConnection("localhost")
    conn.sock = socket.socket(socket.AF_UNIX)
    try:
        conn.sock.connect(path)
        conn.request(method, route, data)
        response = conn.getresponse()
        body = response.read()
    finally:
        conn.close()
    if response.status >= 300:
        refusal = json.loads(body)
        raise RuntimeError(f"{refusal['code']}: {refusal['error']}")
    return body


def run(path, **request):
    """Return the run's result."""
    return json.loads(send(path, "POST", "/v1/runs", json.dumps(request)))


def output(result, stream):
    """Return the exact bytes of a field such as "stdout"."""
    exact = result.get(stream + "_base64")
    return base64.b64decode(exact) if exact else result[stream].encode()


if __name__ == "__main__":
    result = run(sys.argv[1], policy=sys.argv[2], argv=sys.argv[3:])
    sys.stdout.buffer.write(output(result, "stdout"))
    sys.stderr.buffer.write(output(result, "stderr"))
    for violation in result["violations"]:
        print("blocked:", violation["reason"], file=sys.stderr)
    if "error" in result:
        print(result["error"], file=sys.stderr)
    sys.exit(result["exit_code"])
