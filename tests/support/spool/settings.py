"""The settings of the smallest driver. Each folder is a queue, and each file in it a waiting job."""

from oxherd_backends.contract.capabilities import Capabilities
from oxherd_backends.contract.settings import BackendSettings

CAPABILITIES = Capabilities(
    queue_names=r"\w[-\w:]*", counts=("waiting",), poll_seconds=0.01, tested_against="A folder"
)


class SpoolSettings(BackendSettings):
    standard_port = 0

    folder: str

    def environment(self):
        return {"FOLDER": self.folder}
