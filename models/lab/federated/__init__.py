"""Training across sites that keep their rows, on Flower."""

import os

# Flower reads these once, when it is imported.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
