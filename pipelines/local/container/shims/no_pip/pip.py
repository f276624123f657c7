"""Takes pip's place in a processing job. It installs nothing, and says what the environment lacks."""

import sys
from pathlib import Path

from pipelines.local.container.runtime import missing_requirements

if __name__ == "__main__":
    words = sys.argv[1:]
    listed = Path(words[words.index("-r") + 1]) if "-r" in words[:-1] else None
    print(missing_requirements(listed) or f"The local cloud skips: pip {' '.join(words)}")
