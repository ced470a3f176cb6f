"""MinIO, with its outside calls turned off."""

from pathlib import Path

from .service import PASSWORD, USER, Service, download_packages, fetch


class S3(Service):
    name = "s3"
    version = "2025.01.20.14.49.07"
    listeners = ("api",)
    bucket = "tests"

    def download(self) -> None:
        download_packages(self.home, f"minio-server={self.version}")

    def configure(self) -> None:
        (self.state / "data" / self.bucket).mkdir(parents=True, exist_ok=True)

    def command(self) -> tuple[list[str | Path], dict[str, str]]:
        server: list[str | Path] = [self.home / "bin/minio", "server", "--quiet"]
        return [*server, "--address", self.address("api"), self.state / "data"], {
            "MINIO_ROOT_USER": USER,
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            # Small buffers, and no objection to a directory on the system's disk.
            "MINIO_CI_CD": "1",
        }

    def is_ready(self) -> bool:
        return fetch(f"http://{self.address('api')}/minio/health/cluster") is not None

    def exports(self) -> dict[str, str | Path]:
        return {
            "TEST_S3_ENDPOINT": f"http://{self.address('api')}",
            "TEST_S3_BUCKET": self.bucket,
            "TEST_S3_ACCESS_KEY": USER,
            "TEST_S3_SECRET_KEY": PASSWORD,
        }
