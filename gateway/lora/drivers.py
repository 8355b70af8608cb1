"""Picks the driver that a config names."""

from pulsegate.gateway.lora.config import LoraConfig, RadioConfig, read_key
from pulsegate.gateway.lora.packets import DeviceKey
from pulsegate.gateway.lora.point_to_point import PointToPoint
from pulsegate.gateway.lora.radios.base import RadioContext, Transceiver, Uplink
from pulsegate.gateway.lora.radios.rak3172 import Rak3172
from pulsegate.gateway.lora.radios.rylr import Rylr
from pulsegate.gateway.lora.radios.sx1276 import Sx1276
from pulsegate.gateway.lora.radios.wio_e5 import WioE5
from pulsegate.gateway.lora.state import StateFile
from pulsegate.sensors.buses import Board


def make_transceiver(config: RadioConfig, board: Board, context: RadioContext) -> Transceiver:
    return Sx1276(config, board, context) if config.radio == "sx1276" else Rylr(config, context)


def make_uplink(
    config: LoraConfig, device: str, file: StateFile, board: Board, context: RadioContext
) -> Uplink:
    key = read_key(config.key_file)
    if config.radio == "rak3172":
        return Rak3172(config, key, context)
    if config.radio == "wio-e5":
        return WioE5(config, key, context)
    radio = make_transceiver(config, board, context)
    return PointToPoint(radio, config, DeviceKey(device, key), file, context)
