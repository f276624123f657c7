"""AWS's framework images, whose address depends on the region and on the kind of instance."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.aws.placeholders import Placeholder
from pipelines.specs.jobs.sagemaker_sdk import import_sagemaker

FRAMEWORKS = ("pytorch", "sklearn", "tensorflow", "xgboost")
ONE_IMAGE_FOR_ALL = ("sklearn", "xgboost")
"""These train and serve from the same image, on CPU and GPU instances alike."""

KIND_PATTERNS = {"gpu": r"^ml\.[pg][0-9]", "neuron": r"^ml\.(trn|inf)"}
EXAMPLE_INSTANCES = {"cpu": "ml.m5.large", "gpu": "ml.g5.xlarge"}


def instance_kind(instance_type: str) -> str:
    """`cpu`, `gpu` or `neuron`: what an image must have been built for."""
    return next((kind for kind, pattern in KIND_PATTERNS.items() if re.search(pattern, instance_type)), "cpu")


class FrameworkImage(Placeholder):
    """Stands for the URI of one of AWS's images in the target's region."""

    framework: str
    version: str
    scope: str
    kind: str

    def __new__(cls, framework: str, version: str, scope: str, kind: str) -> Self:
        if framework not in FRAMEWORKS:
            raise InvalidTemplate(
                f"framework is {framework!r}. Use one of {', '.join(FRAMEWORKS)}, or give `image` instead."
                + did_you_mean(str(framework), FRAMEWORKS)
            )
        if kind not in EXAMPLE_INSTANCES:
            raise InvalidTemplate(f"There is no known {framework} image for {kind} instances. Give `image`.")
        if framework in ONE_IMAGE_FOR_ALL:
            scope, kind = "training", "cpu"
        self = super().__new__(cls, f"${{Image:{framework}-{version}-{scope}-{kind}}}")
        self.framework, self.version, self.scope, self.kind = framework, version, scope, kind
        self._entry()
        return self

    def regions(self) -> list[str]:
        return sorted(self._entry()["registries"])

    def uri(self, region: str) -> str:
        if region not in self.regions():
            raise InvalidTemplate(
                f"AWS has no {self.framework} {self.version} image in {region}. Give `image`."
            )
        image_uris = import_sagemaker("sagemaker.image_uris", "sagemaker.core.image_uris")
        uri: str = image_uris.retrieve(
            self.framework,
            region,
            version=self.version,
            py_version=self._entry().get("py_versions", [None])[-1],
            instance_type=EXAMPLE_INSTANCES[self.kind],
            image_scope=self.scope,
        )
        return uri

    def _entry(self) -> dict[str, Any]:
        table = sdk_table(self.framework)[self.scope]
        aliases = table.get("version_aliases", {})
        entry: dict[str, Any] | None = table["versions"].get(aliases.get(self.version, self.version))
        if entry is None:
            raise InvalidTemplate(
                f"version is {self.version!r}, but the installed sagemaker knows no such {self.scope} image of "
                f"{self.framework}. Its newest are: {', '.join(map(repr, list(table['versions'])[-5:]))}."
            )
        return entry


@cache
def sdk_table(framework: str) -> dict[str, Any]:
    """The SDK's table of images, read as data, because importing the SDK takes seconds."""
    spec = find_spec("sagemaker")
    for root in (spec and spec.submodule_search_locations) or ():
        for folder in ("image_uri_config", "core/image_uri_config"):
            if (path := Path(root, folder, f"{framework}.json")).is_file():
                table: dict[str, Any] = json.loads(path.read_bytes())
                return table
    raise InvalidTemplate(f"The sagemaker package, which lists {framework}'s images, is missing. Install it.")
