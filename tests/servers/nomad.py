"""A one-node Nomad that runs plain processes, with its outside calls turned off."""

import json
import os
import shutil
import signal
from pathlib import Path

from .service import HOST, Service, download_packages, fetch, run


class Nomad(Service):
    name = "nomad"
    version = "1.11.3"
    listeners = ("http", "rpc", "serf")

    def download(self) -> None:
        download_packages(self.home, f"nomad={self.version}")

    def configure(self) -> None:
        # They would ask cloud metadata addresses, and a local Consul and Vault.
        probes = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
        settings = f"""
            data_dir = "{self.state}/data"
            bind_addr = "{HOST}"
            log_level = "INFO"
            disable_update_check = true
            ports {{
              http = {self.port("http")}
              rpc = {self.port("rpc")}
              serf = {self.port("serf")}
            }}
            advertise {{
              http = "{HOST}"
              rpc = "{HOST}"
              serf = "{HOST}"
            }}
            consul {{
              address = "unix://{self.state}/no-consul"
              auto_advertise = false
              server_auto_join = false
              client_auto_join = false
            }}
            server {{
              heartbeat_grace = "5m"
            }}
            client {{
              network_interface = "lo"
              preferred_address_family = "ipv4"
              # Room for the job, whatever this machine is.
              cpu_total_compute = 100000
              memory_total_mb = 100000
              gc_disk_usage_threshold = 100
              options {{
                "fingerprint.denylist" = "{probes}"
                "driver.allowlist" = "raw_exec"
              }}
            }}
        """
        (self.state / "agent.hcl").write_text(settings)
        # The cache may be closed to the user that it runs as.
        shutil.copy(self.home / "bin/nomad", self.state)
        if os.getuid() == 0:
            run("chown", "-R", "nobody", self.state)
            run("chmod", "o+x", self.state.parent)

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        # As root it would rearrange the machine's control groups.
        drop = ["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"]
        return [
            *(drop if os.getuid() == 0 else []),
            *(self.state / "nomad", "agent", "-dev", f"-config={self.state}/agent.hcl"),
        ], {"CHECKPOINT_DISABLE": "1"}

    def is_ready(self) -> bool:
        nodes = json.loads(fetch(f"http://{self.address('http')}/v1/nodes") or "[]")
        return any(node["Status"] == "ready" for node in nodes)

    def stop(self) -> None:
        """SIGKILL would leave its tasks running."""
        self.halt(signal.SIGINT)
        super().stop()

    def exports(self) -> dict[str, str | Path]:
        return {
            "TEST_NOMAD": f"http://{self.address('http')}",
            "TEST_NOMAD_PROGRAM": self.home / "bin/nomad",
        }
