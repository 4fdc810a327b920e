"""TLS certificates for servers on loopback."""

import subprocess


def create_certificate(directory, name="server"):
    """Return the paths of a self-signed certificate for 127.0.0.1 and of its key."""
    certificate, key = directory / f"{name}-certificate.pem", directory / f"{name}-key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    return certificate, key
