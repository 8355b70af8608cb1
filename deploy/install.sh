#!/usr/bin/env bash
# Installs, upgrades or removes a pulsegate service on 64-bit Raspberry Pi OS or Debian.
set -euo pipefail
umask 022

usage() {
    cat <<'TEXT'
usage: sudo deploy/install.sh [ROLE] [OPTION]

  gateway [--config-from FOLDER]   the monitor (the default role). FOLDER comes from `hub enrol`;
                                   without one, it publishes to a broker on this machine
  hub --host NAME                  the hub and its broker. NAME is what the devices dial
  bridge --config-from FOLDER      the LoRa bridge. FOLDER holds bridge.toml and the files that it names
  ROLE --uninstall                 removes the service, and keeps its config and data

To upgrade, run it again with just the role. Config and data stay as they are.
TEXT
}

refuse() {
    echo "install.sh: $*" >&2
    exit 2
}

source_dir=$(cd "$(dirname "$0")/.." && pwd)
root=${PULSEGATE_ROOT:-} # A scratch folder to install into, for tests.
opt=$root/opt/pulsegate
units=$root/etc/systemd/system
broker_dir=$root/etc/mosquitto
declare -A service_of=([gateway]=pulsegate [hub]=pulsegate-hub [bridge]=pulsegate-bridge)
role=gateway config_from='' host='' uninstall=false

read_arguments() {
    while (($#)); do
        case $1 in
        gateway | hub | bridge) role=$1 ;;
        --config-from | --host)
            [[ ${2:-} ]] || refuse "$1 needs a value"
            if [[ $1 == --host ]]; then host=$2; else config_from=$2; fi
            shift
            ;;
        --uninstall) uninstall=true ;;
        -h | --help) usage && exit ;;
        *) usage >&2 && refuse "unknown argument: $1" ;;
        esac
        shift
    done
    service=${service_of[$role]}
    config_dir=$root/etc/$service
    config_file=$config_dir/$role.toml
}

check_before_changing_anything() {
    # Ask dpkg, not uname: 32-bit Raspberry Pi OS runs a 64-bit kernel on a Pi 4 or 5.
    command -v dpkg >/dev/null || refuse "this needs Raspberry Pi OS or Debian"
    [[ $(dpkg --print-architecture) == @(arm64|amd64) ]] ||
        refuse "this system is 32-bit, and onnxruntime has no 32-bit build. Write Raspberry Pi OS Lite (64-bit) to the card"
    "$root/usr/bin/python3" "$source_dir/requirements/check_python.py" ||
        refuse "Raspberry Pi OS Bookworm and Trixie have a Python that fits"
    [[ -z $config_from || -f $config_from/$role.toml ]] || refuse "$config_from holds no $role.toml"
    [[ -z $config_from || -z $(find "$config_from" -mindepth 1 -type d) ]] || refuse "$config_from may hold only files, no folders"
    [[ -z $config_from || $role != hub ]] || refuse "--config-from is for a gateway or a bridge"
    [[ -z $host || $role == hub ]] || refuse "--host is for the hub. A device learns it from --config-from"
    [[ -z $host || $host =~ ^[A-Za-z0-9][A-Za-z0-9.-]*$ ]] || refuse "--host takes a DNS name or an IPv4 address, with no port"
    [[ $role != hub || $host || -e $config_file ]] || refuse "the hub needs --host NAME, the name that devices will dial"
    [[ $role != bridge || $config_from || -e $config_file ]] || refuse "the bridge needs --config-from FOLDER"
}

installed_services() {
    local name
    for name in "${service_of[@]}"; do
        if [[ -e $units/$name.service ]]; then echo "$name"; fi
    done
}

install_system_packages() {
    local packages=(python3-venv python3-dev gcc) # spidev has no wheel for the Pi.
    if [[ $role == gateway ]]; then packages+=(bluez); fi
    if [[ $role == hub ]]; then
        packages+=(mosquitto openssl)
    elif [[ -z $config_from && ! -e $config_file ]]; then
        packages+=(mosquitto mosquitto-clients)
    fi
    apt-get update --quiet
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --option DPkg::Lock::Timeout=300 "${packages[@]}"
    if [[ $role != hub ]] && command -v raspi-config >/dev/null; then
        raspi-config nonint do_spi 0
        raspi-config nonint do_i2c 0
    fi
}

# Takes only what it is given: no dependency, and no build tool. /tmp may be memory, and a Pi Zero has little.
pip_install() {
    TMPDIR=$release/build/tmp "$release/bin/python" -m pip install --no-cache-dir --no-deps --no-build-isolation --use-pep517 "$@"
}

# Builds beside the running release, which a failure here leaves untouched. Sets $release.
build_release() {
    local extras extra pins=() sources=(pyproject.toml README.md LICENSE analysis cli common deploy gateway hub models pulsegate recordings requirements sensors simulators)
    extras=$({ installed_services && echo "$service"; } | sed 's/.*-hub$/hub/; t; s/.*-bridge$/pi/; t; s/.*/pi\nbluetooth/' | sort -u)
    release=$opt/releases/$(
        cd "$source_dir"
        {
            echo "$extras" && "$root/usr/bin/python3" --version
            find "${sources[@]}" -type f -not -name '*.pyc' -print0 | LC_ALL=C sort -z | xargs -0 sha256sum
        } | sha256sum | cut -c1-12
    )
    [[ -e $release/complete ]] && return
    rm -rf "$release"
    mkdir -p "$release/build/tmp"
    (cd "$source_dir" && cp -r "${sources[@]}" "$release/build")
    "$root/usr/bin/python3" -m venv "$release"
    for extra in core $extras; do pins+=(--requirement "$release/build/requirements/$extra.txt"); done
    pip_install --require-hashes --requirement "$release/build/requirements/build.txt"
    pip_install --require-hashes "${pins[@]}"
    pip_install "$release/build"
    "$release/bin/pulsegate" --help >/dev/null
    mv "$release/build/deploy" "$release/deploy"
    rm -rf "$release/build"
    chmod -R a+rX "$release"
    sync --file-system "$release"
    touch "$release/complete"
}

create_user_and_folders() {
    install -d "$root/etc/sysusers.d"
    printf 'g %s -\n' spi i2c gpio dialout bluetooth >"$root/etc/sysusers.d/$service.conf"
    echo "u $service - \"pulsegate $role\" /var/lib/$service" >>"$root/etc/sysusers.d/$service.conf"
    systemd-sysusers --root="$root/" "$service.conf"
    install -d -m 2750 -g "$(id_of "$service" group)" "$config_dir"
    install -d -m 700 -o "$(id_of "$service" passwd)" -g "$(id_of "$service" group)" "$root/var/lib/$service"
}

id_of() { awk -F: -v name="$1" '$1 == name { print $3 }' "$root/etc/$2"; }

# So that `doctor` and `pressure`, which run outside systemd, find the service. The key goes before any
# table, and after a byte order mark.
name_state_folder() {
    grep -q 'state_dir *=' "$config_file" ||
        LC_ALL=C sed -i -E '1s|^(\xEF\xBB\xBF)?|&state_dir = "/var/lib/pulsegate"\n|' "$config_file"
}

configure_device() {
    local fingerprint
    if [[ $config_from ]]; then
        # The same folder a second time must not undo edits that were made since.
        fingerprint=$(cd "$config_from" && sha256sum -- * | sha256sum)
        if [[ $fingerprint != "$(cat "$config_dir/.installed-from" 2>/dev/null)" ]]; then
            install -m 640 --backup=numbered "$config_from"/* "$config_dir"
            echo "$fingerprint" >"$config_dir/.installed-from"
            if [[ $role == gateway ]]; then name_state_folder; fi
        fi
    elif [[ ! -e $config_file ]]; then
        sed "s/@DEVICE@/$(hostname --short)/" "$release/deploy/config/gateway.toml" | install -m 640 /dev/stdin "$config_file"
        name_state_folder
    fi
    # systemd reads it as root and hands it over as a credential, so it must exist even when unused.
    touch "$config_dir/password"
    chmod 600 "$config_dir/password"
}

configure_hub() {
    local mosquitto broker_config=$broker_dir/conf.d/pulsegate.conf
    install -D -m 755 "$release/deploy/pulsegate-hub" "$root/usr/local/bin/pulsegate-hub"
    install -m 644 "$release"/deploy/systemd/pulsegate-broker-access.{path,service} "$units"
    systemctl daemon-reload
    [[ $host || ! -e $broker_config ]] || return 0 # An upgrade leaves the broker running.

    mosquitto=$(id_of mosquitto passwd)
    install -d -m 700 -o "$mosquitto" "$broker_dir/pulsegate"
    if [[ $host ]]; then
        "$release/deploy/mosquitto/make-certificates.sh" "$host" "$config_dir/certificates"
        install -D -m 600 -o "$mosquitto" -t "$broker_dir/certs" "$config_dir"/certificates/pulsegate.{crt,key}
        install -m 644 "$config_dir/certificates/ca.crt" "$config_dir"
    fi
    if [[ ! -e $config_file ]]; then
        sed "s/@HOST@/$host/" "$release/deploy/config/hub.toml" | install -m 640 /dev/stdin "$config_file"
    fi
    "$root/usr/local/bin/pulsegate-hub" init
    systemctl enable --now pulsegate-broker-access.{path,service}
    [[ -e $broker_config ]] || install -D -m 644 "$release/deploy/mosquitto/pulsegate.conf" "$broker_config"
    systemctl restart mosquitto.service
}

switch_to() {
    local name
    ln -sfn "releases/$(basename "$1")" "$opt/next"
    mv -T "$opt/next" "$opt/current"
    for name in "$service" $(installed_services); do
        install -D -m 644 "$1/deploy/systemd/$name.service" "$units/$name.service"
        install -D -m 644 "$1/deploy/systemd/service.conf" "$units/$name.service.d/00-pulsegate.conf"
    done
    install -d "$root/usr/local/bin"
    ln -sfn /opt/pulsegate/current/bin/pulsegate "$root/usr/local/bin/pulsegate"
    systemctl daemon-reload
}

install_service() {
    local previous running=() name
    previous=$(readlink -e "$opt/current" || true)
    for name in $(installed_services); do
        if systemctl is-active --quiet "$name"; then running+=("$name"); fi
    done

    install_system_packages
    build_release
    create_user_and_folders
    switch_to "$release"
    if [[ $role == hub ]]; then configure_hub; else configure_device; fi
    if [[ $role == gateway && ! -e $root/etc/systemd/system.conf.d/pulsegate.conf ]]; then
        install -D -m 644 "$release/deploy/systemd/board-watchdog.conf" "$root/etc/systemd/system.conf.d/pulsegate.conf"
    fi
    systemctl enable "$service"

    if ((${#running[@]})) && ! systemctl restart "${running[@]}" && [[ $previous != "$release" ]]; then
        switch_to "$previous"
        systemctl restart "${running[@]}"
        echo "The new release did not start, so the earlier one is running again. See: journalctl -u $service" >&2
        exit 1
    fi
    if ! systemctl start "$service"; then
        journalctl --unit "$service" --lines 10 --no-pager >&2
        echo "$service is installed but did not start, and keeps trying. If SPI or I2C was off until now, reboot." >&2
        exit 1
    fi
    if [[ $previous != "$release" ]]; then
        find "$opt/releases" -mindepth 1 -maxdepth 1 -not -path "$release" -not -path "$previous" -exec rm -rf {} +
    fi
    echo "$service is running. Config: $config_file. Log: journalctl -u $service"
}

uninstall_service() {
    local names=("$service.service") name
    [[ $role == hub ]] && names+=(pulsegate-broker-access.{path,service})
    for name in "${names[@]}"; do
        if [[ -e $units/$name ]]; then systemctl disable --now "$name"; fi
        rm -f "$units/$name" "$units/$name.d/00-pulsegate.conf"
    done
    rm -f "$root/etc/sysusers.d/$service.conf"
    if [[ $role == gateway ]]; then
        rm -f "$root/etc/systemd/system.conf.d/pulsegate.conf"
    elif [[ $role == hub ]]; then
        rm -f "$root/usr/local/bin/pulsegate-hub" "$broker_dir/conf.d/pulsegate.conf"
        systemctl try-restart mosquitto.service
    fi
    [[ $(installed_services) ]] || rm -rf "$opt" "$root/usr/local/bin/pulsegate"
    systemctl daemon-reload
    echo "$service is removed. Its config stays in $config_dir, and its data in $root/var/lib/$service."
}

read_arguments "$@"
((EUID == 0)) || refuse "run this with sudo"
if $uninstall; then
    uninstall_service
else
    check_before_changing_anything
    install_service
fi
