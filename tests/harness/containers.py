"""Podman, with its storage in a scratch folder, and its mounts in a namespace of its own."""

import subprocess
from pathlib import Path

from harness import BUILD, ROOT, roots, workloads


class Namespaces:
    """New namespaces of these kinds, such as "--net". `prefix` enters them."""

    def __init__(self, *kinds):
        command = ["unshare", *kinds, "sh", "-c", "echo; exec sleep infinity"]
        self.holder = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()
        self.prefix = ["nsenter", f"--target={self.holder.pid}", *kinds]

    def run(self, *command, **options):
        words = [*self.prefix, *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.holder.kill()
        self.holder.wait()


class Podman(Namespaces):
    def __init__(self, folder):
        super().__init__("--mount")
        self.folder = Path(folder)
        self.run(
            "sh",
            "-ec",
            "for f in /run /dev/shm /var/lib; do mount -t tmpfs none $f; done",
        )
        self.words = ["podman", "--root", self.folder / "storage", "--runtime=runc"]
        self.words += ["--cgroup-manager=cgroupfs", "--events-backend=none"]

    def __call__(self, *words, **options):
        return self.run(*self.words, *words, **options)

    def import_root(self, root, name, *changes):
        archive = self.folder / "root.tar"
        subprocess.run(["tar", "-C", root, "-cf", archive, "."], check=True)
        self(
            "import", "--quiet", *(f"--change={c}" for c in changes), archive, f"localhost/{name}:0"
        )
        archive.unlink()

    def build(self, target, *flags):
        """An image of the project's, from the programs that are already built."""
        make = ["make", f"BUILD={BUILD.relative_to(ROOT)}", "image-files"]
        subprocess.run(make, cwd=ROOT, check=True, capture_output=True)
        flags = [*flags, "--isolation=chroot", f"--build-context=build={BUILD / 'image'}"]
        files = ["-f", ROOT / "agent/dist/Containerfile", "--target", target, BUILD / "image"]
        self("build", *flags, "-t", f"localhost/tally-{target}:0", *files)

    def make_images(self):
        """debian with Python, both of Tally's, and split, which is one static program."""
        self.import_root(roots.debian(12, "python3"), "debian")
        self.import_root(workloads.build("split.c", "-static").parent, "split")
        for target in ["agent", "collector"]:
            self.build(target, "--build-arg=BASE=localhost/debian:0")
