"""Self-signed certificates for servers on loopback."""

import subprocess


def make_certificate(cert, key, name="IP:127.0.0.1"):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", f"subjectAltName={name}", "-keyout", key, "-out", cert]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
