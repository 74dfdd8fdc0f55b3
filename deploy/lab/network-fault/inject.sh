#!/bin/sh
# Degrades what INTERFACE sends for DURATION_S seconds, or until a signal, and then undoes it.
# FAULT is rate=100mbit, delay=20ms or loss=1%. Without INTERFACE it takes that of the default route.
set -eu
trap 'exit 143' TERM
trap 'exit 130' INT HUP QUIT PIPE

die() { echo "$*" >&2; exit 2; }

case ${DURATION_S:-} in
  [1-9] | [1-9][0-9] | [1-9][0-9][0-9] | [1-2][0-9][0-9][0-9] | 3[0-5][0-9][0-9] | 3600) ;;
  *) die "DURATION_S must be a whole number of seconds from 1 to 3600." ;;
esac
case ${FAULT:-} in
  rate=?*) set -- tbf rate "${FAULT#*=}" burst 128kb latency 500ms ;;
  delay=?* | loss=?*) set -- netem limit 100000 "${FAULT%%=*}" "${FAULT#*=}" ;; # the default queue would drop packets
  *) die "FAULT must be like rate=100mbit, delay=20ms or loss=1%." ;;
esac
device=${INTERFACE:-$(ip route show default | sed -n '1s/.* dev \([^ ]*\).*/\1/p')}
[ -n "$device" ] || die "There is no default route. Set INTERFACE."

# The kernel's own qdiscs have the handle 0:, and come back by themselves. ffff: is ingress, which we do not touch.
present=$(tc qdisc show dev "$device") || die "Cannot read the qdiscs of $device."
theirs=$(echo "$present" | awk '$1 == "qdisc" && $3 != "0:" && $3 != "ffff:"')
[ -z "$theirs" ] || die "Someone has set a qdisc on $device, so it is left alone: $theirs"

# A handle of this run's own. The kernel refuses to delete a root qdisc that has another.
handle=7$(od -An -N2 -tx1 /dev/urandom | tr -d ' \n' | cut -c1-3):
timer=

undo() {
  trap '' TERM INT HUP QUIT PIPE
  [ -z "$timer" ] || kill -KILL "$timer" 2>/dev/null || true
  if tc qdisc show dev "$device" | grep -q "^qdisc [^ ]* $handle root"; then
    tc qdisc del dev "$device" root handle "$handle" || die "COULD NOT UNDO IT. Run the command above on the node."
    echo "Undone: $device is as it was."
  else
    echo "Nothing to undo: $device has no qdisc $handle"
  fi
}
trap undo EXIT

echo "If this is killed, run on the node: tc qdisc del dev $device root handle $handle"
tc qdisc add dev "$device" root handle "$handle" "$@" || die "Could not add $FAULT. It needs NET_ADMIN and sch_$1."
echo "Injected $FAULT on $device, for $DURATION_S s."
sleep "$DURATION_S" >/dev/null 2>&1 & # in the background, since a trap waits for a command in the foreground
timer=$!
wait "$timer"
timer=
