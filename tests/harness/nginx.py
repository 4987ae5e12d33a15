"""A real nginx on loopback, run as the test's own user."""

import os
import shutil
import socket

import pytest

from harness import wait_for

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def start_nginx(spawn, folder, block):
    """`block` is what goes inside `http { }`. Returns the process once it listens."""
    if not NGINX:
        pytest.skip("needs nginx")
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "pid").unlink(missing_ok=True)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; user root; events {{}}\n"
        f"http {{ access_log off; {temporary}\n{block} }}"
    )
    nginx = spawn(NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr")
    wait_for(lambda: (folder / "pid").exists() or nginx.poll() is not None, "nginx")
    assert nginx.poll() is None
    return nginx
