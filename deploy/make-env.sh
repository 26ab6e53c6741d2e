#!/bin/sh
# Adds the secrets that docker-compose.yml needs to .env, or to the file named. Keeps any already there.
set -eu
umask 077

file=${1:-$(dirname "$0")/../.env}
touch "$file"
chmod 600 "$file"
[ -z "$(tail -c 1 "$file")" ] || echo >>"$file"

for name in CROSSDOCK_POSTGRES_PASSWORD CROSSDOCK_RABBITMQ_PASSWORD CROSSDOCK_ENCRYPTION_KEY; do
    if ! grep -q "^$name=." "$file"; then
        echo "$name=$(od -An -v -N24 -tx1 /dev/urandom | tr -d ' \n')" >>"$file"
        echo "Generated $name in $file"
    fi
done
