"""`train` and `serve`, put together from the real toolkits as AWS's scikit-learn image does.

It runs on that image's Python. Werkzeug's server takes the place of nginx and gunicorn.
"""

import collections.abc
import os
import sys

# Each container installs its script into a folder of its own, and cannot reach a package index.
site = os.path.join(os.environ["SAGEMAKER_BASE_DIR"], "site-packages")  # noqa: PTH118
os.makedirs(site)  # noqa: PTH103
sys.path.append(site)
os.environ.update(PIP_TARGET=site, PIP_NO_INDEX="1", PIP_CONFIG_FILE=os.devnull)
os.environ.pop("PIP_FIND_LINKS", None)
assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:"), (
    "The toolkit downloads the code from S3."
)

collections.Mapping = collections.abc.Mapping  # The image patches the toolkit to this effect.

from sagemaker_containers.beta import framework  # noqa: E402


def train():
    from sagemaker_training import entry_point, environment

    job = environment.Environment()
    entry_point._wait_hostname_resolution = lambda: None  # Only AWS knows the name algo-1.
    entry_point.run(job.module_dir, job.user_entry_point, job.to_cmd_args(), job.to_env_vars())


def serve():
    from werkzeug.serving import make_server

    settings = framework.env.ServingEnv()
    # A model's own code/ is named by its path in the container.
    code = settings.module_dir.replace("/opt/ml", os.environ["SAGEMAKER_BASE_DIR"])
    script = framework.modules.import_module(code, settings.module_name)
    names = ("model_fn", "input_fn", "predict_fn", "output_fn", "transform_fn")
    hooks = {name: getattr(script, name) for name in names if hasattr(script, name)}
    defaults = {} if "transform_fn" in hooks else DEFAULTS
    transformer = framework.transformer.Transformer(**{**defaults, **hooks})
    transformer.initialize()
    worker = framework.worker.Worker(transformer.transform, module_name=settings.module_name)
    make_server("127.0.0.1", int(settings.http_port), worker).serve_forever()


def decode(body, content_type):
    array = framework.encoders.decode(body, content_type)
    return array.astype("float32") if content_type in framework.content_types.UTF8_TYPES else array


DEFAULTS = {
    "input_fn": decode,
    "predict_fn": lambda data, model: model.predict(data),
    "output_fn": framework.transformer.default_output_fn,
}

{"train": train, "serve": serve}[sys.argv[1]]()
