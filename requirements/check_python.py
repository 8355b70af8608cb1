"""Ends with a plain message unless the pinned libraries have wheels for this Python."""

import sys

OLDEST, NEWEST = (3, 11), (3, 14)

if not OLDEST <= sys.version_info[:2] <= NEWEST:
    fault = "too old" if sys.version_info < OLDEST else "too new: onnxruntime has no wheel for it yet"
    sys.exit(
        f"Python {sys.version_info[0]}.{sys.version_info[1]} is {fault}. "
        f"pulsegate needs 3.{OLDEST[1]} to 3.{NEWEST[1]}. With make, choose one like this: "
        f"make PYTHON=python3.{NEWEST[1]}"
    )
