"""A federation's own certificate authority. Each party has one file: its key, its certificate, the root."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from pulsegate.common.errors import InputError, writing_to
from pulsegate.common.state_file import write_synced

COORDINATOR_NAME = "coordinator.pulsegate.invalid"
"""Sites check this name and not the address: the authority signs one coordinator, wherever it runs."""
SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
MOST_SITES = 200
LIFETIME = timedelta(days=5 * 365)


@dataclass(frozen=True)
class Identity:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate
    root: x509.Certificate

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def root_pem(self) -> bytes:
        return self.root.public_bytes(serialization.Encoding.PEM)


def make_keys(folder: Path, sites: Iterable[str]) -> dict[str, Path]:
    """Give each site's file. What the folder holds already is kept, so that sites can be added later."""
    files = {site: folder / "sites" / f"{site}.pem" for site in sites}
    for site in files:
        if not SITE_NAME.fullmatch(site):
            raise InputError(f"{site!r} cannot name a site. Use up to 40 letters, digits, - and _")
    if len({*files.values(), *folder.glob("sites/*.pem")}) > MOST_SITES:
        raise InputError(f"a federation has at most {MOST_SITES} sites")
    with writing_to(folder):
        (folder / "sites").mkdir(mode=0o700, parents=True, exist_ok=True)
        authority = _issue(folder / "authority.pem", "pulsegate federation", None)
        _issue(folder / "coordinator.pem", COORDINATOR_NAME, authority)
        for site, file in files.items():
            _issue(file, site, authority)
    return files


def read_identity(file: Path) -> Identity:
    try:
        pem = file.read_bytes()
        key = serialization.load_pem_private_key(pem, None)
        certificate, root = x509.load_pem_x509_certificates(pem)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError
    except (OSError, ValueError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a federation's key file"
        raise InputError(f"cannot use {file}: {cause}. `pulsegate federate keys` makes the keys") from error
    if certificate.not_valid_after_utc < datetime.now(UTC):
        raise InputError(f"{file} has expired. Make a new folder of keys with `pulsegate federate keys`")
    return Identity(key, certificate, root)


def read_roster(folder: Path) -> dict[x509.Certificate, str]:
    """The sites that may join. Deleting a site's file from the folder shuts that key out."""
    return {read_identity(file).certificate: file.stem for file in sorted(folder.glob("sites/*.pem"))}


def _issue(file: Path, name: str, authority: Identity | None) -> Identity:
    if file.exists():
        return read_identity(file)
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    draft = x509.CertificateBuilder(
        issuer_name=authority.certificate.subject if authority else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),  # A site's clock may be behind.
        not_valid_after=now + LIFETIME,
    ).add_extension(x509.BasicConstraints(ca=authority is None, path_length=None), critical=True)
    if name == COORDINATOR_NAME:
        draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        draft = draft.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    elif authority:
        draft = draft.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
    certificate = draft.sign(authority.key if authority else key, hashes.SHA256())
    identity = Identity(key, certificate, authority.certificate if authority else certificate)
    write_synced(file, identity.key_pem + identity.certificate_pem + identity.root_pem)
    return identity
