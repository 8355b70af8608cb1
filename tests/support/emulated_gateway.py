"""`pulsegate run` with its real sampler process, on emulated chips. The argument is the config file."""

import sys
from functools import partial
from pathlib import Path

from pulsegate.common.logs import set_up_logging
from pulsegate.gateway.service import run_service
from pulsegate.sensors.sampler import open_source
from pulsegate.simulators.board import EmulatedBoard

if __name__ == "__main__":
    set_up_logging()
    run_service(Path(sys.argv[1]), partial(open_source, open_board=EmulatedBoard))
