"""`pulsegate hub` with a clock that can be set. Arguments: the config, the state folder, and a file.

The file holds the clock's error in seconds, and is read again on SIGUSR1.
"""

import signal
import sys
import time
from pathlib import Path

from pulsegate.hub.config import load_config
from pulsegate.hub.serve import serve_hub
from pulsegate.hub.state import HubState

if __name__ == "__main__":
    config_file, folder, error_file = map(Path, sys.argv[1:])
    errors_s = [float(error_file.read_text())]
    signal.signal(signal.SIGUSR1, lambda *_: errors_s.append(float(error_file.read_text())))
    config = load_config(config_file, None, None, None)
    with HubState(folder, config, lambda: time.time() + errors_s[-1], needs_database=False) as state:
        serve_hub(state)
