#!/bin/sh
# Writes the secret files that are absent into ./secrets, and never changes one that has a value.
set -eu

# The folder keeps other users out. Its files must be readable by each container's own user.
mkdir -p secrets
chmod 700 secrets
cd secrets
umask 022

for name in postgres_password store_password dashboards_password grafana_password webhook_token; do
  [ -s "$name" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$name"
done
[ -s pgpass ] || printf 'postgres:5432:mmc:mmc:%s\n' "$(sed 's/[\\:]/\\&/g' store_password)" >pgpass
touch smtp_password pagerduty_key
chmod 644 ./*
