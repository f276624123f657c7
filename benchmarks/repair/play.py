"""A training script that prints the recorded run whose rate is nearest to its own."""

import argparse
import json
import math
import os
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--learning_rate", "--eta", type=float)
    rate = parser.parse_known_args()[0].learning_rate
    runs = json.loads(Path(__file__).with_name("runs.json").read_text())
    run = min(runs, key=lambda run: abs(math.log(run["rate"] / rate)))
    print(*run["log"], f"result={run['result']}", sep="\n")
    Path(os.environ["SM_MODEL_DIR"], "rate").write_text(str(run["rate"]))
