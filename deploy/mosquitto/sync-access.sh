#!/usr/bin/env bash
# Hands the hub's password and ACL files to Mosquitto, which may not read the hub's folder.
set -euo pipefail

from=$1 to=$2

# Look again after each reload: an enrolment in the meantime starts no second run.
until cmp -s "$from/passwords" "$to/passwords" && cmp -s "$from/acl" "$to/acl"; do
    for name in passwords acl; do
        install -m 600 "$from/$name" "$to/$name.draft"
        chown --reference="$to" "$to/$name.draft"
        mv "$to/$name.draft" "$to/$name"
    done
    systemctl try-reload-or-restart mosquitto.service
    sleep 1
done
