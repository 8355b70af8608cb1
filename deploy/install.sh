#!/usr/bin/env bash
# Installs, upgrades or removes a pulsegate service on 64-bit Raspberry Pi OS or Debian.
set -euo pipefail
umask 022

usage() {
    cat <<'TEXT'
usage: sudo deploy/install.sh [ROLE] [OPTION]

  gateway [--config-from FOLDER] [SENSORS]
                                   the monitor (the default role). FOLDER comes from `hub enrol`;
                                   without one, it publishes to a broker on this machine
  hub --host NAME                  the hub and its broker. NAME is what the devices dial
  bridge --config-from FOLDER      the LoRa bridge. FOLDER holds bridge.toml and the files that it names
  ROLE --uninstall                 removes the service, and keeps its config and data

SENSORS name all that are fitted. Without any, a first install on a terminal asks. The first choice is the default.

  --ecg ad8232|serial|polar-h10|none         --ecg-port DEVICE
  --pulse none|analog|max30102|bluetooth     --adc mcp3008|mcp3208|ads1115
  --pressure none|serial|mpx5050|bluetooth   --pressure-port DEVICE
  --ultrasonic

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
declare -A layers_of=([pulsegate]='pi bluetooth' [pulsegate-hub]=hub [pulsegate-bridge]=pi)
declare -A choices_of=(
    [ecg]='ad8232 serial polar-h10 none' [pulse]='none analog max30102 bluetooth'
    [pressure]='none serial mpx5050 bluetooth' [adc]='mcp3008 mcp3208 ads1115' [ultrasonic]='no yes'
)
python=$root/usr/bin/python3
role=gateway config_from='' host='' uninstall=false
sensors=() # Options for `pulsegate init`.

is_choice() { [[ $2 =~ ^(${choices_of[$1]// /|})$ ]]; }

read_arguments() {
    while (($#)); do
        if [[ $1 == --*=* ]]; then set -- "${1%%=*}" "${1#*=}" "${@:2}"; fi
        case $1 in
        gateway | hub | bridge) role=$1 ;;
        --config-from | --host | --ecg | --pulse | --pressure | --adc | --ecg-port | --pressure-port)
            [[ ${2:-} ]] || refuse "$1 needs a value"
            case $1 in
            --host) host=$2 ;;
            --config-from) config_from=$2 ;;
            *-port) sensors+=("$1=$2") ;;
            *)
                is_choice "${1#--}" "${2,,}" || refuse "$1 takes one of: ${choices_of[${1#--}]}"
                sensors+=("$1=${2,,}")
                ;;
            esac
            shift
            ;;
        --ultrasonic) sensors+=("$1") ;;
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
    "$python" "$source_dir/requirements/check_python.py" ||
        refuse "Raspberry Pi OS Bookworm and Trixie have a Python that fits"
    [[ -z $config_from || -f $config_from/$role.toml ]] || refuse "$config_from holds no $role.toml"
    [[ -z $config_from || -z $(find "$config_from" -mindepth 1 -type d) ]] || refuse "$config_from may hold only files, no folders"
    [[ -z $config_from || $role != hub ]] || refuse "--config-from is for a gateway or a bridge"
    [[ ${#sensors[@]} == 0 || $role == gateway ]] || refuse "only a gateway has sensors"
    [[ -z $host || $role == hub ]] || refuse "--host is for the hub. A device learns it from --config-from"
    [[ -z $host || $host =~ ^[A-Za-z0-9][A-Za-z0-9.-]*$ ]] || refuse "--host takes a DNS name or an IPv4 address, with no port"
    [[ $role != hub || $host || -e $config_file ]] || refuse "the hub needs --host NAME, the name that devices will dial"
    [[ $role != bridge || $config_from || -e $config_file ]] || refuse "the bridge needs --config-from FOLDER"
}

carry_hardware() { "$python" "$source_dir/deploy/carry_hardware.py" "$@"; }

# Before the long part, so that nobody has to wait for the questions.
ask_for_sensors() {
    local name answer
    [[ $role == gateway && ${#sensors[@]} == 0 && ! -e $config_file && -t 0 ]] || return 0
    [[ -z $config_from ]] || carry_hardware --is-unedited "$config_from/gateway.toml" || return 0
    echo "Which sensors are fitted? Enter takes the first choice. A serial ECG is an Arduino or ESP32 on USB."
    for name in ecg pulse pressure ultrasonic adc; do
        [[ $name != adc || ${sensors[*]} =~ ad8232|analog|mpx5050 ]] || continue
        while true; do
            read -rp "$name (${choices_of[$name]// /, }): " answer || refuse "no answer for $name"
            answer=${answer:-${choices_of[$name]%% *}}
            if is_choice "$name" "${answer,,}"; then break; fi
        done
        case ${answer,,} in
        no) ;;
        yes) sensors+=("--$name") ;;
        *) sensors+=("--$name=${answer,,}") ;;
        esac
    done
}

# The hub comes first, since it must be upgraded before its devices.
installed_services() {
    local name
    for name in pulsegate-hub pulsegate-bridge pulsegate; do
        if [[ -e $units/$name.service ]]; then echo "$name"; fi
    done
}

install_system_packages() {
    local packages=(python3-pip)
    if [[ $role == gateway ]]; then packages+=(bluez); fi
    if [[ $role == hub ]]; then
        packages+=(mosquitto openssl)
    elif [[ -z $config_from && ! -e $config_file ]]; then
        packages+=(mosquitto mosquitto-clients)
    fi
    if [[ $(dpkg --status "${packages[@]}" 2>/dev/null | grep -c '^Status: .* installed$') != "${#packages[@]}" ]]; then
        apt-get update --quiet
        # pip recommends a compiler, and nothing here needs one.
        DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends \
            --option DPkg::Lock::Timeout=300 "${packages[@]}"
    fi
    if [[ $role != hub ]] && command -v raspi-config >/dev/null; then
        raspi-config nonint do_spi 0
        raspi-config nonint do_i2c 0
    fi
}

# Takes only what it is given: no dependency, and no build tool. /tmp may be memory, and a Pi Zero has little.
pip_install() {
    TMPDIR=$release/build/tmp PYTHONPATH=${build_tools:-} "$python" -m pip --python "$release/bin/python" install \
        --quiet --no-cache-dir --no-deps --no-build-isolation --use-pep517 --no-compile --disable-pip-version-check "$@"
}

# Names a folder after these lines and files, and after the Python that it is for.
fingerprint() { { "$python" --version && cat; } | sha256sum | cut -c1-12; }

# The services cannot write beside their code, so what is not compiled now would be compiled at every start.
finish() {
    "$python" -m compileall -q -j 0 "$1"
    chmod -R a+rX "$1"
    sync --file-system "$1"
    touch "$1/complete"
}

# Each file of pins gets a folder, which releases share. So an upgrade fetches only what changed. Sets $libraries.
install_libraries() {
    local pins=$source_dir/requirements/$1.txt
    libraries=$opt/libraries/$1-$(fingerprint <"$pins")
    [[ -e $libraries/complete ]] && return
    echo "Installing the libraries of requirements/$1.txt"
    rm -rf "$libraries"
    pip_install --require-hashes --requirement "$pins" --target "$libraries"
    # Their own tests, C sources and type stubs, and onnxruntime's second copy, which is for C programs.
    find "$libraries" \( -type d -name tests -o -name '*.c' -o -name '*.pyi' -o -name 'libonnxruntime.so.*' \) \
        -prune -exec rm -r {} +
    finish "$libraries"
}

# Builds beside the running release, which a failure here leaves untouched. Sets $release.
build_release() {
    local layers layer name libraries build_tools='' site
    local sources=(pyproject.toml README.md LICENSE analysis cli common deploy gateway hub models pulsegate recordings requirements sensors simulators)
    layers=$(for name in $(installed_services) "$service"; do tr ' ' '\n' <<<"${layers_of[$name]}"; done | sort -u)
    release=$opt/releases/$(
        cd "$source_dir"
        {
            echo "$layers"
            find "${sources[@]}" -type f -not -name '*.pyc' -print0 | LC_ALL=C sort -z | xargs -0 sha256sum
        } | fingerprint
    )
    [[ -e $release/complete ]] && return
    rm -rf "$release"
    mkdir -p "$release/build/tmp"
    (cd "$source_dir" && cp -r "${sources[@]}" "$release/build")
    "$python" -m venv --without-pip "$release"
    for layer in core $layers; do
        install_libraries "$layer"
        echo "$libraries" >>"$release/libraries"
    done
    install_libraries build
    echo "Installing pulsegate"
    build_tools=$libraries pip_install "$release/build"
    for site in "$release"/lib/*/site-packages; do cp "$release/libraries" "$site/libraries.pth"; done
    echo "$libraries" >>"$release/libraries"
    "$release/bin/pulsegate" --help >/dev/null
    mv "$release/build/deploy" "$release/deploy"
    rm -rf "$release/build"
    finish "$release"
}

remove_all_but_these_releases() {
    local libraries
    find "$opt/releases" -mindepth 1 -maxdepth 1 -not -path "$1" -not -path "$2" -exec rm -rf {} +
    for libraries in "$opt"/libraries/*; do
        grep --quiet --line-regexp --fixed-strings "$libraries" "$opt"/releases/*/libraries || rm -rf "$libraries"
    done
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
    grep -q '^[^#]*state_dir *=' "$config_file" ||
        LC_ALL=C sed -i -E '1s|^(\xEF\xBB\xBF)?|&state_dir = "/var/lib/pulsegate"\n|' "$config_file"
}

write_sensors() {
    local draft=$config_dir/.draft.toml status=0 was_running=false
    # It may hold the port that is to be searched.
    if [[ ${sensors[*]} == *serial* ]] && systemctl is-active --quiet "$service"; then was_running=true; fi
    if $was_running; then systemctl stop "$service"; fi
    "$release/bin/pulsegate" init "$draft" --force "${sensors[@]}" | sed '/^Wrote /d' || status=$?
    if ((status)); then
        if $was_running; then systemctl start "$service"; fi
        refuse "the sensors were not set. Mend that, and run this again with: ${sensors[*]}"
    fi
    if [[ -e $config_file ]]; then
        cp --preserve --force --backup=numbered "$config_file" "$config_file"
        carry_hardware "$config_file" <"$draft"
    else
        install -m 640 "$draft" "$config_file"
        name_state_folder
    fi
    rm "$draft"
}

# Whether the last run was given other input. The same a second time must not undo edits that were made since.
is_new() { [[ $2 != "$(cat "$config_dir/.$1" 2>/dev/null)" ]]; }

configure_device() {
    local from='' hardware='' arguments=${sensors[*]}
    if [[ $config_from ]]; then from=$(cd "$config_from" && sha256sum -- * | sha256sum); fi
    if [[ $from ]] && is_new installed-from "$from"; then
        if [[ $role == gateway && -e $config_file ]]; then hardware=$(cat "$config_file"); fi
        install -m 640 --backup=numbered "$config_from"/* "$config_dir"
        if [[ $hardware ]]; then carry_hardware --where-unedited "$config_file" <<<"$hardware" || true; fi
        if [[ $role == gateway ]]; then name_state_folder; fi
        echo "$from" >"$config_dir/.installed-from"
        rm -f "$config_dir/.sensors-from"
    fi
    if [[ ! -e $config_file ]] || { [[ $arguments ]] && is_new sensors-from "$arguments"; }; then
        write_sensors
        echo "$arguments" >"$config_dir/.sensors-from"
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
    if grep --quiet --no-messages '^url = "mqtt://127.0.0.1' "$root/etc/pulsegate/gateway.toml"; then
        echo "The broker now turns away this machine's own gateway, which has no login. Enrol it: see docs/start/pilot.md" >&2
    fi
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

show_log() { journalctl --unit "$1" --lines 15 --no-pager --output cat >&2; }

# One at a time, so that a failure leaves the later ones, and their data, as they were.
restart_or_go_back() {
    local previous=$1 name restarted=()
    shift
    for name in "$@"; do
        restarted+=("$name")
        systemctl restart "$name" && continue
        [[ $previous != "$release" ]] || did_not_start "$name"
        show_log "$name"
        switch_to "$previous"
        if systemctl restart "${restarted[@]}"; then
            echo "The new release did not start, so the earlier one is running again. The log above says why." >&2
            exit 1
        fi
        # The new one may have upgraded the data, and is then the only one that can ever read it.
        switch_to "$release"
        systemctl restart --no-block "${restarted[@]}"
        echo "The earlier release did not start either, so the new one stays." >&2
        did_not_start "$name"
    done
}

did_not_start() {
    show_log "$1"
    echo "$1 is installed but is NOT running, and keeps trying. The log above says why." >&2
    if [[ $1 == pulsegate ]]; then echo "If it names a sensor that you don't have, see: install.sh --help" >&2; fi
    exit 1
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
        systemctl daemon-reload
    fi
    systemctl enable "$service"

    restart_or_go_back "$previous" "${running[@]}"
    systemctl start "$service" || did_not_start "$service"
    if [[ $previous != "$release" ]]; then remove_all_but_these_releases "$release" "$previous"; fi
    sync # The next step is often to pull the plug.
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
    ask_for_sensors
    install_service
fi
