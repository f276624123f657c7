"""A model that answers 1 for a positive number and 0 for any other, unless it has a `flaw`. It prints `log`."""

import argparse
import os
from pathlib import Path


def model_fn(model_dir):
    return Path(model_dir, "flaw").read_text()


def transform_fn(flaw, body, content_type, accept):
    numbers = [float(row) for row in (body.decode() if isinstance(body, bytes) else body).splitlines()]
    if flaw == "many" and len(numbers) == 1:
        raise TypeError("a list is needed")
    if flaw == "raises" or (flaw == "overflows" and max(numbers) > 100):
        raise RuntimeError("the shapes do not match")
    answers = {"nan": "nan", "constant": "1"}
    return "\n".join(answers.get(flaw, str(int(number > 0))) for number in numbers), "text/csv"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--flaw")
    parser.add_argument("--log")
    args = parser.parse_args()
    print(*args.log.split(";"), sep="\n")
    Path(os.environ["SM_MODEL_DIR"], "flaw").write_text(args.flaw)
