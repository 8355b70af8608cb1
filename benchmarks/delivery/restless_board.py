"""For the sampler process: a patient whose heart stops for six seconds in every twenty."""

from pulsegate.sensors.buses import Board
from pulsegate.sensors.clock import Clock
from pulsegate.sensors.config import SensorsConfig
from pulsegate.simulators.board import EmulatedBoard
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.scenarios import Phase, Scenario
from pulsegate.simulators.subjects import PatientSubject


def restless_board(config: SensorsConfig, clock: Clock) -> Board:
    scenario = Scenario((Phase(), Phase(start_s=14, rhythm="asystole")), repeat_s=20)
    return EmulatedBoard(config, clock, PatientSubject(VirtualPatient(scenario, seed=1)))
