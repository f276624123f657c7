"""AWS's framework images, whose address depends on the region and on the kind of instance."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.aws.placeholders import Placeholder
from pipelines.specs.jobs.newer_images import NEWER_IMAGES, NewerImage
from pipelines.specs.jobs.sagemaker_sdk import import_sagemaker

FRAMEWORKS = ("huggingface", "pytorch", "sklearn", "tensorflow", "xgboost")
ONE_IMAGE_FOR_ALL = ("sklearn", "xgboost")
"""These train and serve from the same image, on CPU and GPU instances alike."""
TRAINS_ON_GPU = ("huggingface",)
"""AWS has no training image of these for CPU instances."""
SERVED_BY_FLASK = ("sklearn", "xgboost")
"""These serve through the `sagemaker-containers` package, which runs `pip install .` on the script's folder."""
OFFLINE_PIP = {"PIP_NO_BUILD_ISOLATION": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
"""Lets that work with no package index. pip reads "0" as "do not isolate": an isolated build downloads setuptools."""

KIND_PATTERNS = {"gpu": r"^ml\.[pg][0-9]", "neuron": r"^ml\.(trn|inf)", "arm": r"^ml\.[cmr][0-9]+g"}
EXAMPLE_INSTANCES = {"cpu": "ml.m5.large", "gpu": "ml.g5.xlarge"}

_ALGORITHMS = (
    *("blazingtext", "factorization-machines", "forecasting-deepar", "image-classification", "ipinsights"),
    *("kmeans", "knn", "lda", "linear-learner", "ntm", "object-detection", "object2vec", "pca"),
    *("randomcutforest", "semantic-segmentation", "seq2seq", "xgboost"),
)
_REPOSITORIES = {
    "sklearn": r"sagemaker-scikit-learn",
    "xgboost": r"sagemaker-xgboost",
    "huggingface": r"huggingface-(pytorch|tensorflow)-(trcomp-)?(training|inference)(-neuronx?)?",
    "pytorch": r"sagemaker-pytorch|pytorch-(training|inference)(-\w+)?",
    "tensorflow": r"sagemaker-tensorflow(-\w+)?|tensorflow-(training|inference)(-\w+)?",
    "mxnet": r"sagemaker-mxnet(-\w+)?|mxnet-(training|inference)(-\w+)?",
}
_ECR_URI = re.compile(r"(?P<account>.+?)\.dkr\.ecr[.-][^/]+/(?P<repository>[^:@]+)")
_LOCAL_NAME = re.compile(r"local/(?P<framework>[a-z]+)-(training|inference):")


def framework_of(image: str | None) -> str | None:
    """The framework or built-in algorithm in one of AWS's images. None for any other image.

    `image` may be a `FrameworkImage`, an ECR URI, or the name that the local cloud gives a `FrameworkImage`.
    """
    if isinstance(image, FrameworkImage):
        return image.framework
    if local := _LOCAL_NAME.match(str(image)):
        return local["framework"]
    if not (uri := _ECR_URI.match(str(image))):
        return None
    repository = uri["repository"]
    if repository == "pytorch":
        return repository if str(image).endswith("-amzn2023-sagemaker") else None
    if repository in _ALGORITHMS:
        # Users call their own repositories "xgboost" or "kmeans" too, so the account decides.
        return repository if uri["account"] in _accounts(repository) else None
    return next((name for name, pattern in _REPOSITORIES.items() if re.fullmatch(pattern, repository)), None)


def is_amazon_algorithm(image: str | None) -> bool:
    """Whether SageMaker counts an image as a built-in algorithm. XGBoost is one even in script mode."""
    return framework_of(image) in _ALGORITHMS


def _accounts(algorithm: str) -> set[str]:
    table = sdk_table(algorithm)
    versions = table.get("training", table)["versions"].values()
    return {account for version in versions for account in version["registries"].values()}


def instance_kind(instance_type: str) -> str:
    """`cpu`, `gpu`, `neuron` or `arm`: what an image must have been built for."""
    return next((kind for kind, pattern in KIND_PATTERNS.items() if re.search(pattern, instance_type)), "cpu")


class FrameworkImage(Placeholder):
    """Stands for the URI of one of AWS's images in the target's region."""

    framework: str
    version: str
    scope: str
    kind: str
    remedy = "Give `image`."
    """For a region that lacks it."""

    def __new__(cls, framework: str, version: str, scope: str, kind: str) -> Self:
        if framework not in FRAMEWORKS:
            raise InvalidTemplate(
                f"framework is {framework!r}. Use one of {', '.join(FRAMEWORKS)}, or give `image` instead."
                + did_you_mean(str(framework), FRAMEWORKS)
            )
        if kind not in EXAMPLE_INSTANCES:
            raise InvalidTemplate(f"There is no known {framework} image for {kind} instances. Give `image`.")
        if framework in TRAINS_ON_GPU and (scope, kind) == ("training", "cpu"):
            raise InvalidTemplate(
                f"AWS's {framework} image trains on GPUs only. Give an instance_type such as ml.g5.xlarge: "
                "LocalCloud runs the job on this computer all the same."
            )
        if framework in ONE_IMAGE_FOR_ALL:
            scope, kind = "training", "cpu"
        self = super().__new__(cls, f"${{Image:{framework}-{version}-{scope}-{kind}}}")
        self.framework, self.version, self.scope, self.kind = framework, version, scope, kind
        if self._entry()["repository"] in _ALGORITHMS:
            raise InvalidTemplate(
                f"version is {version!r}, which AWS's tables take for the first {framework} image. That runs no "
                'script. Give a version such as "3.2-0".'
            )
        return self

    def regions(self) -> list[str]:
        absent = newer.absent_from if (newer := self._newer()) else ()
        return sorted(region for region in self._entry()["registries"] if not region.startswith(absent))

    def uri(self, region: str) -> str:
        if region not in self.regions():
            raise InvalidTemplate(
                f"AWS has no {self.framework} {self.version} image in {region}. {self.remedy}"
            )
        newer = self._newer()
        entry = self._entry()
        version, python = newer.beside if newer else self.version, entry.get("py_versions", [None])[-1]
        uri = _retrieve(self.framework, region, version, python, self.kind, self.scope, entry.get("base"))
        return f"{uri.partition('/')[0]}/{newer.names[self.kind]}" if newer else uri

    def _newer(self) -> NewerImage | None:
        images = NEWER_IMAGES.get((self.framework, self.scope), ())
        return next((each for each in images if self.version in each.versions), None)

    def _entry(self) -> dict[str, Any]:
        """What the SDK's table has on this image, or on the older one beside it."""
        table = sdk_table(self.framework)[self.scope]
        version = newer.beside if (newer := self._newer()) else self.version
        entry: dict[str, Any] | None = table["versions"].get(
            table.get("version_aliases", {}).get(version, version)
        )
        if entry is None:
            raise self._unknown_version(list(table["versions"]))
        # Hugging Face's table has one more level: the framework under it.
        bases = [name for name in entry if name.startswith("pytorch")]
        return dict(entry[bases[-1]], base=bases[-1]) if bases else entry

    def _unknown_version(self, in_table: list[str]) -> InvalidTemplate:
        newer = [each.versions[0] for each in NEWER_IMAGES.get((self.framework, self.scope), ())]
        known = [*(each for each in in_table if each not in newer), *newer]
        newest = ", ".join(map(repr, known[-5:]))
        if self.scope == "training":
            return InvalidTemplate(
                f"version is {self.version!r}, but no such image of {self.framework} is known. "
                f"The newest are: {newest}. Or give `image`."
            )
        return InvalidTemplate(
            f"No image of {self.framework} {self.version} is known that serves a model. Those that do end with: "
            f'{newest}. Give the job one that can load its model, as in serving_version="{known[-1]}". '
            "Or give Serving an image. A model that is not deployed, registered or evaluated needs neither."
        )


class HelperImage(FrameworkImage):
    """The image of the library's own jobs, unless a template's `helper_image` replaces it."""

    remedy = (
        "The pipeline's own jobs run in it. Give the template helper_image=, an image in that region with "
        "Python 3.12, pandas, pyarrow, SciPy, scikit-learn and SageMaker's training toolkit."
    )

    def __new__(cls) -> Self:
        return super().__new__(cls, "sklearn", "1.9-0", "training", "cpu")


@cache
def _retrieve(
    framework: str, region: str, version: str, python: str | None, kind: str, scope: str, base: str | None
) -> str:
    """The SDK reads its tables anew for each call, and a stack asks for every region."""
    uri: str = import_sagemaker("sagemaker.image_uris", "sagemaker.core.image_uris").retrieve(
        framework,
        region,
        version=version,
        py_version=python,
        instance_type=EXAMPLE_INSTANCES[kind],
        image_scope=scope,
        base_framework_version=base,
    )
    return uri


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
