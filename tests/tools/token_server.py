"""Gives the tokens that docker-registry asks for. The user `lab` may push, and anyone may pull."""

import base64
import json
import ssl
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

LOGIN = "Basic " + base64.b64encode(b"lab:secret").decode()


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def signed(claims):
    certificate = base64.b64encode(ssl.PEM_cert_to_DER_cert(Path("server.pem").read_text())).decode()
    header = {"typ": "JWT", "alg": "RS256", "x5c": [certificate]}
    text = b".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
    signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", "server.key"], input=text)
    return (text + b"." + encoded(signature)).decode()


class Tokens(BaseHTTPRequestHandler):
    def do_GET(self):
        login = self.headers["Authorization"]
        if login not in (None, LOGIN):
            self.send_error(401)
            return
        query = parse_qs(urlsplit(self.path).query)
        kind, name, wanted = query["scope"][0].split(":")
        actions = [action for action in wanted.split(",") if login or action == "pull"]
        now = int(time.time())
        access = [{"type": kind, "name": name, "actions": actions}]
        claims = {"iss": "tokens", "aud": query["service"][0], "nbf": now, "exp": now + 300, "access": access}
        self.send_response(200)
        body = json.dumps({"token": signed(claims)}).encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = HTTPServer((sys.argv[1], int(sys.argv[2])), Tokens)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.pem", "server.key")
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
