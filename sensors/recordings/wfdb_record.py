"""WFDB records, as PhysioNet publishes them."""

from functools import partial
from pathlib import Path

import numpy as np
import wfdb

from pulsegate.common.errors import InputError
from pulsegate.sensors.recordings.channels import Channel, choose, describe
from pulsegate.sensors.recordings.recording import Recording, Request, Samples, Track


def open_wfdb(header_path: Path, request: Request) -> Recording:
    name = str(header_path.resolve().with_suffix(""))
    try:
        header = wfdb.rdheader(name)
    except Exception as error:
        raise InputError(f"it is no WFDB header ({error}).") from error

    def read(index: int, first: int, stop: int) -> Samples:
        record = wfdb.rdrecord(name, first, stop, channels=[index], return_res=32)
        return np.ascontiguousarray(record.p_signal[:, 0]), None

    channels = [Channel(i + 1, header.sig_name[i] or "", header.units[i]) for i in range(header.n_sig)]
    choices = choose(channels, request, lambda channel: "ecg" if channel.mv_per_unit else None)
    tracks = [
        Track(
            kind=kind,
            name=channel.name,
            rate_hz=request.rate_hz or float(header.fs),
            length=header.sig_len,
            read=partial(read, channel.number - 1),
            mv_per_unit=channel.mv_per_unit if kind == "ecg" else None,
        )
        for kind, channel in choices
    ]
    return Recording(tracks=tracks, notes=[describe(choice) for choice in choices])
