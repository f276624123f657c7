"""Each framework's default hooks. Libraries are imported on first use, because most scripts need few of them."""

import csv
import inspect
import io
import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .toolkit import CSV, JSON, NPY, ContainersToolkit, HttpReply, InferenceToolkit, Toolkit


class ScikitLearnImage(ContainersToolkit):
    def input_fn(self, body: Any, content_type: str) -> Any:
        from sagemaker_containers.beta.framework import encoders

        array = encoders.decode(body, content_type)
        return array.astype("float32") if self.is_text(content_type) else array

    def predict_fn(self, data: Any, model: Any) -> Any:
        return model.predict(data)


class XGBoostImage(ContainersToolkit):
    def input_fn(self, body: Any, content_type: str) -> Any:
        from sagemaker_xgboost_container import encoder

        return encoder.decode(body, content_type)

    def predict_fn(self, data: Any, model: Any) -> Any:
        return model.predict(data, validate_features=False)


class PyTorchImage(InferenceToolkit):
    def import_script(self, module: str) -> object:
        if find_spec(module):
            return super().import_script(module)
        print(f"No module named {module!r}, so the default hooks serve the model.")
        return None

    def model_fn(self, model_dir: str) -> Any:
        import torch

        if not (path := Path(model_dir, "model.pt")).exists():
            found = [each for each in Path(model_dir).iterdir() if each.suffix in (".pt", ".pth")]
            if len(found) != 1:
                sys.exit("The script has no model_fn, so the model must be exactly one .pt or .pth file.")
            (path,) = found
        try:
            return torch.jit.load(path, map_location="cpu")
        except RuntimeError:
            sys.exit(f"The script has no model_fn, so {path.name} must be saved as TorchScript.")

    def input_fn(self, body: Any, content_type: str) -> Any:
        import torch
        from sagemaker_inference import decoder

        array = decoder.decode(body, content_type)
        return torch.FloatTensor(array) if self.is_text(content_type) else torch.from_numpy(array)

    def predict_fn(self, data: Any, model: Any) -> Any:
        import torch

        with torch.no_grad():
            model = model.to("cpu")
            model.eval()
            return model(data.to("cpu"))

    def output_fn(self, prediction: Any, accept: str) -> Any:
        from sagemaker_inference import encoder, utils

        if (torch := sys.modules.get("torch")) and type(prediction) is torch.Tensor:
            prediction = prediction.detach().cpu().numpy().tolist()
        known = (each for each in utils.parse_accept(accept) if each in encoder.SUPPORTED_CONTENT_TYPES)
        return encoder.encode(prediction, next(known, accept))


class HuggingFaceImage(InferenceToolkit):
    """Its default `model_fn`, and its replies that are images, are not imitated."""

    def status_of(self, error: BaseException) -> int:
        return 400

    def input_fn(self, body: Any, content_type: str) -> Any:
        if content_type.startswith("image/"):
            from PIL import Image

            return {"inputs": Image.open(io.BytesIO(body)).convert("RGB")}
        if content_type.startswith("audio/"):
            return {"inputs": body}
        if content_type == CSV:
            if not any(name in body.splitlines()[0].lower() for name in ("context", "inputs", "question")):
                raise ValueError(
                    "The default input_fn needs a header with `inputs`, or `question` and `context`."
                )
            rows = list(csv.DictReader(io.StringIO(body)))
            return {"inputs": [row["inputs"] for row in rows] if "inputs" in rows[0] else rows}
        if content_type == JSON:
            return json.loads(body)
        if content_type != NPY:
            raise ValueError(f"Content type {content_type!r} needs an input_fn.")
        from sagemaker_inference import decoder

        return decoder.decode(body, content_type)

    def predict_fn(self, data: Any, model: Any) -> Any:
        parameters = data.pop("parameters", None) or {}
        return model(data.pop("inputs", data), **parameters)

    def output_fn(self, prediction: Any, accept: str) -> Any:
        if accept == CSV:
            writer = csv.DictWriter(text := io.StringIO(), (rows := list(prediction))[0].keys())
            writer.writeheader()
            writer.writerows(rows)
            return text.getvalue()
        if accept == JSON:
            return json.dumps(
                prediction, default=_to_list, ensure_ascii=False, allow_nan=False, separators=(",", ":")
            )
        if accept != NPY:
            raise ValueError(f"Accept {accept!r} needs an output_fn on the local cloud.")
        from sagemaker_inference import encoder

        return encoder.encode(prediction, accept)


class OtherImage(InferenceToolkit):
    """For an image whose toolkit is unknown. It accepts what either of AWS's toolkits would."""

    def is_text(self, content_type: str) -> bool:
        return super().is_text(_media_type(content_type))

    def call(self, name: str, *arguments: Any) -> Any:
        if "context" in inspect.signature(self.hook(name)).parameters:
            return super().call(name, *arguments)
        return Toolkit.call(self, name, *arguments)

    def input_fn(self, body: Any, content_type: str) -> Any:
        import numpy as np

        kind = _media_type(content_type)
        if kind == CSV:
            return np.genfromtxt(io.StringIO(body), delimiter=",", dtype=np.float32)
        if kind == JSON:
            return np.array(json.loads(body), dtype=np.float32)
        if kind == NPY:
            return np.load(io.BytesIO(body), allow_pickle=False)
        raise ValueError(
            f"Content type {content_type!r} needs an input_fn. The default takes {CSV}, {JSON} and {NPY}."
        )

    def predict_fn(self, data: Any, model: Any) -> Any:
        if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
            with torch.no_grad():
                return model.eval()(torch.as_tensor(data)).cpu()
        return model.predict(data) if hasattr(model, "predict") else model(data)

    def output_fn(self, prediction: Any, accept: str) -> Any:
        kind = next((each for each in map(_media_type, accept.split(",")) if each in (CSV, JSON, NPY)), None)
        if kind is None:
            raise ValueError(
                f"Accept {accept!r} needs an output_fn. The default gives {CSV}, {JSON} and {NPY}."
            )
        if kind == JSON:
            return json.dumps(prediction, default=_to_list), kind
        import numpy as np
        from sagemaker_inference import encoder

        return encoder.encode(
            np.atleast_1d(prediction) if kind == CSV else np.asarray(prediction), kind
        ), kind

    def reply(self, result: Any, accept: str) -> HttpReply:
        body, content_type = result if isinstance(result, tuple) else (result, accept)
        if hasattr(body, "get_data"):  # The toolkit's worker.Response, or Flask's.
            return body.status_code, body.content_type, body.get_data()
        if not isinstance(body, str | bytes | bytearray):
            body = json.dumps(body, default=_to_list)
        return super().reply(body, content_type)


TOOLKITS: dict[str, type[Toolkit]] = {
    "sklearn": ScikitLearnImage,
    "xgboost": XGBoostImage,
    "pytorch": PyTorchImage,
    "huggingface": HuggingFaceImage,
}


def _media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


def _to_list(array: Any) -> Any:
    return array.tolist()
