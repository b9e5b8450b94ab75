"""The format itself. It imports nothing of the host, so it is tested natively."""

# A component holds only the modules that were imported while it was built.
import encodings.utf_8_sig  # noqa: F401
import tomllib
from dataclasses import dataclass
from typing import Any

SETTINGS = {"image": str, "version": str, "port": int, "replicas": int}


@dataclass(frozen=True)
class App:
    image: str
    version: str | None = None
    port: int = 8080
    replicas: int = 1

    def objects(self, name: str) -> list[dict[str, Any]]:
        labels = {"app.kubernetes.io/name": name}
        container = {
            "name": "app",
            "image": self.image,
            "ports": [{"containerPort": self.port}],
        }
        pod = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        deployment = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": {
                "replicas": self.replicas,
                "selector": {"matchLabels": labels},
                "template": pod,
            },
        }
        service = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name},
            "spec": {"selector": labels, "ports": [{"port": self.port}]},
        }
        return [deployment, service]


def parse(content: bytes, config: dict[str, Any]) -> App:
    """Reads an app.toml, whose settings `config` overrides. Raises `ValueError`."""
    settings = tomllib.loads(content.decode("utf-8-sig")) | config
    for key, value in settings.items():
        if key not in SETTINGS:
            raise ValueError(f"`{key}` is none of {', '.join(SETTINGS)}")
        if type(value) is not SETTINGS[key]:
            raise ValueError(f"`{key}` must be of type {SETTINGS[key].__name__}")
    if "image" not in settings:
        raise ValueError("`image` is missing")
    return App(**settings)
