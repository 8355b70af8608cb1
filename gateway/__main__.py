"""The daemon's process, which `pulsegate run` turns into. The argument is the config file."""

import sys
from pathlib import Path

from pulsegate.common.logs import set_up_logging
from pulsegate.common.program import as_program

if __name__ == "__main__":
    with as_program():
        from pulsegate.gateway.service import run_service

        set_up_logging()
        run_service(Path(sys.argv[1]))
