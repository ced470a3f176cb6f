"""A Kubernetes API server and its etcd. With no kubelet or controller, it only validates."""

import json
import signal
import ssl
from pathlib import Path

from .service import (
    HOST,
    PASSWORD,
    USER,
    Service,
    download_packages,
    fetch,
    make_certificates,
)


class Etcd(Service):
    name = "etcd"
    version = "3.4.16"
    listeners = ("client", "peer")

    def download(self) -> None:
        download_packages(self.home, f"etcd={self.version}")

    def configure(self) -> None:
        pass

    def url(self, listener: str) -> str:
        return f"http://{self.address(listener)}"

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        client, peer = self.url("client"), self.url("peer")
        return [
            *(self.home / "bin/etcd", f"--data-dir={self.state}/data"),
            *(f"--listen-client-urls={client}", f"--advertise-client-urls={client}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        ], {}

    def is_ready(self) -> bool:
        return fetch(f"{self.url('client')}/health") is not None


class Kubernetes(Service):
    name = "kubernetes"
    version = "1.34.3"
    listeners = ("api",)

    def __init__(self, instance: Path) -> None:
        super().__init__(instance)
        self.etcd = Etcd(instance)

    def install(self) -> None:
        self.etcd.install()
        super().install()

    def download(self) -> None:
        parts = ("kubernetes-server", "kubernetes-client")
        download_packages(self.home, *(f"{part}={self.version}" for part in parts))

    def url(self) -> str:
        return f"https://{self.address('api')}"

    def configure(self) -> None:
        make_certificates(self.state)
        (self.state / "tokens").write_text(f"{PASSWORD},{USER},1,system:masters\n")
        cluster = {"server": self.url(), "certificate-authority": "ca.pem"}
        client = {
            "clusters": [{"name": "tests", "cluster": cluster}],
            "users": [{"name": USER, "user": {"token": PASSWORD}}],
            "contexts": [
                {"name": "tests", "context": {"cluster": "tests", "user": USER}}
            ],
            "current-context": "tests",
        }
        (self.state / "kubeconfig").write_text(json.dumps(client))

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        key = self.state / "server.key"
        settings = {
            "bind-address": HOST,
            "advertise-address": HOST,
            "secure-port": self.port("api"),
            # Any other refuses to advertise a loopback address.
            "endpoint-reconciler-type": "none",
            "etcd-servers": self.etcd.url("client"),
            "tls-cert-file": self.state / "server.pem",
            "tls-private-key-file": key,
            "token-auth-file": self.state / "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url(),
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.0.0.0/24",
        }
        flags = (f"--{name}={value}" for name, value in settings.items())
        return [self.home / "bin/kube-apiserver", *flags], {}

    def is_ready(self) -> bool:
        tls = ssl.create_default_context(cafile=self.state / "ca.pem")
        # Python 3.13 asks for extensions that these certificates lack.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return fetch(f"{self.url()}/readyz", tls) is not None

    def start(self) -> None:
        self.etcd.start()
        super().start()

    def halt(self, how: signal.Signals = signal.SIGTERM) -> None:
        super().halt(how)
        self.etcd.halt(how)

    def stop(self) -> None:
        super().stop()
        self.etcd.stop()

    def exports(self) -> dict[str, str | Path]:
        return {
            "TEST_KUBECONFIG": self.state / "kubeconfig",
            "TEST_KUBECTL": self.home / "bin/kubectl",
        }
