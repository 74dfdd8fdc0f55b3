#!/bin/sh
# Runs its arguments. A pod's files die with it, so the flight recorder's dumps then leave through its log.
trap 'kill -TERM $!' TERM
"$@" &
job=$!
wait $job
code=$?
while kill -0 $job 2>/dev/null; do # a signal ends a wait early
  wait $job
  code=$?
done

dumps=${TORCH_FR_DUMP_TEMP_FILE%/*}
if [ -n "$(ls "$dumps")" ]; then
  echo
  tar -cz -C "$dumps" . | base64 | sed 's/^/flight-recorder /'
fi
exit $code
