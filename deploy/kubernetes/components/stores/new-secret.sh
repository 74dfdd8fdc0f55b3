#!/bin/sh
# Prints the Secret for this NATS and Postgres, with new passwords and new tokens. Pipe it to `kubectl create -f -`,
# which will not replace one: Postgres keeps the password of its first start.
set -eu

random() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
token=$(random) reader=$(random) nats=$(random) postgres=$(random)

cat <<END
apiVersion: v1
kind: Secret
metadata:
  name: rankscope
  namespace: rankscope
stringData:
  token: t$token
  read-token: r$reader
  nats-password: n$nats
  nats-url: nats://rankscope:n$nats@nats:4222
  postgres-password: p$postgres
  database-url: postgresql://rankscope:p$postgres@postgres/rankscope
END
