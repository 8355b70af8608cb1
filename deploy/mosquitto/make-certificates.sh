#!/usr/bin/env bash
# Makes a pilot's own certificate authority, once, and a broker certificate for the name that devices dial.
set -euo pipefail

if [[ $# -ne 2 || ! $1 =~ ^[A-Za-z0-9][A-Za-z0-9.-]*$ ]]; then
    echo "usage: $0 HOST FOLDER   (HOST is a DNS name or an IPv4 address, with no port)" >&2
    exit 2
fi
host=$1
name_kind=DNS
[[ $host =~ ^[0-9.]+$ ]] && name_kind=IP

umask 077
mkdir -p "$2"
cd "$2"

certificate() {
    local name=$1
    shift
    # Ten years, since an expired certificate would silence every home at once.
    openssl req -x509 -config /dev/null -days 3650 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -keyout "$name.key" -out "$name.crt" -addext subjectKeyIdentifier=hash "$@"
    chmod 644 "$name.crt"
}

[[ -e ca.crt ]] || certificate ca -subj "/CN=pulsegate pilot authority" \
    -addext basicConstraints=critical,CA:true -addext keyUsage=critical,keyCertSign
certificate pulsegate -subj "/CN=pulsegate broker" -CA ca.crt -CAkey ca.key \
    -addext "subjectAltName=$name_kind:$host" -addext extendedKeyUsage=serverAuth \
    -addext authorityKeyIdentifier=keyid
