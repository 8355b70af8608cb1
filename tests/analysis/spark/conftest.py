import numpy as np
import pytest

from pulsegate.models.lab.training import write_table_bundle
from pulsegate.models.tables.dataset import from_frame
from pulsegate.simulators.patient import VirtualPatient
from tests.support.tables import patients, quick_system


@pytest.fixture(scope="package")
def bundle(tmp_path_factory):
    folder, dataset = tmp_path_factory.mktemp("bundle"), from_frame(patients())
    system = quick_system("eho-rbm").fit(dataset.features, dataset.labels)
    write_table_bundle(folder, system, dataset, name="eho-rbm", training_data=[])
    return folder


@pytest.fixture(scope="package")
def recordings(tmp_path_factory):
    """Eight at 250 Hz, and a file that is no recording."""
    folder = tmp_path_factory.mktemp("recordings")
    for seed in range(8):
        np.savetxt(folder / f"{seed}.csv", VirtualPatient(seed=seed).take(15).ecg_mv, "%.4f")
    (folder / "3-notes.txt").write_text("nothing to see")
    return folder
