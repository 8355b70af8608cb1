"""Builds, from outside, a blank Debian for arm64, and a second disk that stands in for the internet."""

import shutil
import sys
from pathlib import Path

from tests.support.arm64 import Packages, fetch_wheels, pins, run, unpack

INSIDE = Path(__file__).with_name("inside")

# What Raspberry Pi OS Lite has too. Whatever else pulsegate needs, its installer must ask for.
SYSTEM = [
    "?essential",
    "apt",
    "mawk",
    "usr-is-merged",
    "systemd-sysv",
    "udev",
    "dbus",
    "kmod",
    "sudo",
    "procps",
    "python3",
    "ca-certificates",
]
ON_OFFER = ["python3-venv", "python3-pip", "bluez", "mosquitto", "mosquitto-clients", "openssl"]
FOR_FIRST_RELEASE = ["python3-dev", "gcc", "libc6-dev"]
FIRST_RELEASES_SPIDEV = "spidev==3.8"
BOOT_DRIVERS = ["virtio_pci", "virtio_blk", "crc32c_generic", "ext4"]
DRIVERS = [
    "virtio_console",
    "virtio_rng",
    "xhci_pci",
    "ftdi_sio",
    "cdc_acm",
    "i2c_dev",
    "spi_gpio",
    "i6300esb",
    "autofs4",
    "binfmt_misc",
]


def build_system(folder):
    """Leaves kernel, initrd and blank.raw, whose packages are unpacked but not yet configured."""
    apt, root = Packages(folder / "apt"), _emptied(folder / "root")
    _mark_as_unpacked(unpack(apt.with_dependencies(*SYSTEM), root), root)
    _add_kernel(apt, root, folder)
    run("cp", "--recursive", "--no-target-directory", "--remove-destination", INSIDE, root / "rig")
    _make_disk(root, folder / "blank.raw", "4G")


def build_supplies(folder):
    """An apt repository and a folder of wheels."""
    apt, root = Packages(folder / "apt"), _emptied(folder / "supplies")
    (root / "debs").mkdir()
    for package in apt.with_dependencies(*SYSTEM, *ON_OFFER, *FOR_FIRST_RELEASE):
        (root / "debs" / package.name.replace("%3a", "-")).hardlink_to(package)
    (root / "debs/Packages").write_text(run("dpkg-scanpackages", ".", cwd=root / "debs"))
    # Only release 0.1.0 takes the last, since it lets wfdb bring matplotlib.
    wanted = pins(["build", "core", "pi", "bluetooth", "hub", "plots"], apt.python_version)
    fetch_wheels([*wanted, "wheel"], apt.python_version, "download", f"--dest={root}/wheels")
    run(sys.executable, "-m", "pip", "download", "--no-deps", f"--dest={root}/wheels", FIRST_RELEASES_SPIDEV)
    _make_disk(root, folder / "supplies.raw", "1G")


def _emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def _mark_as_unpacked(contents, root):
    """What `dpkg --unpack` would record. It cannot run here, since it starts each package's scripts."""
    info, status = root / "var/lib/dpkg/info", []
    info.mkdir(parents=True, exist_ok=True)
    (info / "format").write_text("1\n")
    for package, paths in contents.items():
        scripts = root / "control"
        run("dpkg-deb", "--control", package, scripts)
        fields = (scripts / "control").read_text().strip()
        name = package.name.partition("_")[0] + (":arm64" if "\nMulti-Arch: same" in fields else "")
        (scripts / "control").unlink()
        (scripts / "list").write_text("".join(f"{path[1:].rstrip('/') or '/.'}\n" for path in paths))
        for file in scripts.iterdir():
            file.rename(info / f"{name}.{file.name}")
        scripts.rmdir()
        status.append(f"{fields}\nStatus: install ok unpacked\n")
    (root / "var/lib/dpkg/status").write_text("\n".join(status))


def _add_kernel(apt, root, folder):
    whole, initrd = _emptied(folder / "linux"), _emptied(folder / "initrd.d")
    unpack(apt.alone(apt.first_dependency("linux-image-arm64"), "busybox-static"), whole)
    (kernel,) = whole.glob("boot/vmlinuz-*")
    version = kernel.name.removeprefix("vmlinuz-")
    run("depmod", "--basedir", whole, version)

    def files_of(drivers):
        """In the order of loading."""
        lines = run(
            "modprobe", "--dirname", whole, "--set-version", version, "--show-depends", "--all", *drivers
        )
        return list(dict.fromkeys(Path(line.split()[1]) for line in lines.splitlines() if "insmod" in line))

    modules = root / "lib/modules" / version
    modules.mkdir(parents=True)
    for file in [*files_of(DRIVERS), *whole.glob(f"lib/modules/{version}/modules.[bo]*")]:
        shutil.copy(file, modules)
    run("depmod", "--basedir", root, version)

    for place, file in enumerate(files_of(BOOT_DRIVERS)):
        shutil.copy(file, initrd / f"{place:02}-{file.name}")
    shutil.copy(whole / "bin/busybox", initrd)
    shutil.copy(INSIDE / "init.sh", initrd / "init")
    run("sh", "-c", "ls | cpio --create --format=newc >../initrd", cwd=initrd)
    kernel.rename(folder / "kernel")
    shutil.rmtree(whole)
    shutil.rmtree(initrd)


def _make_disk(root, disk, size):
    disk.unlink(missing_ok=True)
    run("mke2fs", "-t", "ext4", "-E", "lazy_itable_init=0,lazy_journal_init=0", "-d", root, disk, size)
    shutil.rmtree(root)
