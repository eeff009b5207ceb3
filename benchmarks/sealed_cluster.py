"""A Ray cluster for tests and benchmarks, in a network namespace that has only loopback. Linux only.

Ray's defaults probe outside addresses even with its dashboard and usage statistics off, hence all the care.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

_SEAL = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps the node's address on loopback, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "ORT_DISABLE_TELEMETRY": "1",
}


@dataclass(frozen=True)
class Cluster:
    address: str
    pid: int
    inside: list[str]
    """Put before a command, runs it in the cluster's namespace."""

    def workers(self) -> Iterator[int]:
        """The process ids of this cluster's own Ray Data actors."""
        namespace = Path(f"/proc/{self.pid}/ns/net").readlink()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                ours = (process / "ns/net").readlink() == namespace
                if ours and (process / "cmdline").read_bytes().startswith(b"ray::MapWorker"):
                    yield int(process.name)


def can_seal() -> bool:
    try:
        return subprocess.run([*_SEAL, "nsenter", "--version"], capture_output=True).returncode == 0
    except OSError:
        return False


@contextmanager
def sealed_cluster(cores: int) -> Iterator[Cluster]:
    with TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks cloud metadata servers before it reads the opt-out.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        caches = {"HF_HOME": Path.home() / ".cache" / "huggingface", "XDG_CACHE_HOME": Path.home() / ".cache"}
        settings = {name: os.environ.get(name, path) for name, path in caches.items()} | _SETTINGS
        settings |= {"HOME": home, "RAY_TMPDIR": home}
        env = ["env", "-u", "RAY_ADDRESS", *(f"{name}={value}" for name, value in settings.items())]
        command = [*_SEAL, *env, sys.executable, "-P", __file__, str(cores)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as head:
            if not (address := head.stdout.readline().strip()):
                raise RuntimeError("Ray did not start")
            enter = ["nsenter", f"--target={head.pid}", "--user", "--net", "--preserve-credentials"]
            yield Cluster(address, head.pid, [*enter, *env])
            head.communicate()


def _serve(cores: int) -> None:
    """Until standard input closes, so that the cluster cannot outlive its caller."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this network namespace has more than loopback")
    import ray

    limits = {"num_cpus": cores, "object_store_memory": 200 * 2**20, "resources": {"TPU": 0}}
    started = ray.init(address="local", include_dashboard=False, log_to_driver=False, **limits)
    print(started.address_info["gcs_address"], flush=True)
    sys.stdin.read()
    ray.shutdown()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
