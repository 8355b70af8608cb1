import pytest

from pulsegate.recordings import open_recording


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    """Saves text and opens it; gives the recording, with `whole` as all of its main signal."""
    folder = tmp_path_factory.mktemp("text")

    def read(text, name="capture.txt", **options):
        path = folder / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        with open_recording(path, **options) as recording:
            recording.whole = recording.tracks[0].between(0, recording.duration_s + 1)
            return recording

    return read
