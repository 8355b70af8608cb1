"""A real federation over TLS on loopback, with each site on a thread so that a test can watch or break it."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pulsegate.models.lab.federated.cohort import Source
from pulsegate.models.lab.federated.coordinator import Study, coordinate, open_federation
from pulsegate.models.lab.federated.keys import make_keys
from pulsegate.models.lab.federated.messages import Describe
from pulsegate.models.lab.federated.site import Site


class WatchedSite(Site):
    def __init__(self, path):
        self.sent = io.BytesIO()
        super().__init__(Source(path), self.sent)


@dataclass
class Run:
    plan: object
    outcome: object
    sites: dict
    errors: dict


def federate(folder, tables, model="eho-rbm", kinds=None, **options):
    """`tables` maps each site to its frame, and `kinds` some sites to a subclass of `WatchedSite`."""
    keys, sites = make_keys(folder / "keys", tables), {}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
        sites[name] = (kinds or {}).get(name, WatchedSite)(folder / f"{name}.csv")
    study = Study(model=model, reading=Describe(), **options)
    with (
        ThreadPoolExecutor(len(sites)) as threads,
        open_federation("127.0.0.1:0", folder / "keys", study) as board,
    ):
        parts = {
            name: threads.submit(site.take_part, board.address, keys[name], 0) for name, site in sites.items()
        }
        plan, outcome = coordinate(board, study)
    return Run(plan, outcome, sites, {name: part.exception() for name, part in parts.items()})
