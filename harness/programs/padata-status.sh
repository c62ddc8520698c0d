#!/bin/sh
# Says whether the running kernel has the series, which parts are on, and what they have
# done since boot. It needs no other file.
set -eu

usage() {
	echo "Usage: ${0##*/}"
	echo "Exits with 0 if any part of the series is on in the running kernel, and 1 if none is."
}

case ${1:-} in
'') ;;
-h | --help) usage; exit ;;
*) echo "${0##*/}: unknown argument '$1'" >&2; usage >&2; exit 2 ;;
esac

row() {
	printf '%-14s %s\n' "$1" "$2"
}

# As the kernel reads it: "-" is "_", the last valid value counts, and "--" ends its part.
booted_off() {
	tr -d '"' </proc/cmdline | tr -s ' \t' '\n' | awk -F = '
		$0 == "--" { exit }
		$1 ~ /^mm[-_]parallel$/ && tolower($2) ~ /^([nfd0]|of)/ { off = 1 }
		$1 ~ /^mm[-_]parallel$/ && tolower($2) ~ /^([yte1]|on)/ { off = 0 }
		END { exit !off }'
}

# The jobs of one kind that were parallel, and each reason why others were not.
jobs_of() {
	awk -v kind="$1" '
		$1 == kind "_parallel" { parallel = $2 }
		sub("^" kind "_serial_", "") && $2 { serial = serial ", " $1 " " $2 }
		END { printf "%d parallel%s\n", parallel, serial ? "; serial:" substr(serial, 2) : "" }
	' /proc/vmstat
}

# Sets $state from a limit, whose value at which it is off is the second argument.
look_at() {
	value=
	if [ ! -e "/proc/sys/$1" ]; then
		state='not built'
		return
	fi

	built=yes
	# The kernel gives nothing more after a short read, which is what "read" makes.
	value=$(cat "/proc/sys/$1")
	if booted_off; then
		state='off (mm_parallel=off)'
	elif [ "$value" = "$2" ]; then
		state="off (${1%%/*}.${1#*/}=$2)"
	else
		state=on
	fi
}

built='' active=''

look_at vm/batch_pages 0
[ "$state" != on ] || active=yes
row Batching "$state"

look_at kernel/padata_max_helpers 0
helpers=$state
[ "$state" != on ] || state="on, up to $value"
[ -z "$value" ] || state="$state; $(($(cat /sys/kernel/padata/helper_usec) / 1000)) ms of CPU time"
row Helpers "$state"

for kind in unmap populate fork; do
	look_at "vm/${kind}_threads" 1
	if [ "$state" = on ] && [ "$helpers" != on ]; then
		state='off (no helpers)'
	elif [ "$state" = on ]; then
		active=yes
		[ "$value" = 0 ] || state="on, up to $value threads"
	fi
	row "- $kind" "$state${value:+; $(jobs_of $kind)}"
done

# Only root may read the log on most distributions, and the boot may have left it.
boot=$(dmesg 2>/dev/null | grep -oE '(node [0-9]+ deferred|memory) init: .*') && built=yes ||
	boot='not in the part of the kernel log that this user can read'
echo "$boot" | while read -r line; do
	row Boot "$line"
done

if [ "$active" ]; then
	echo "The series is active in $(uname -r)."
elif [ "$built" ]; then
	echo "The series is in $(uname -r), but nothing of it is on after the boot."
	exit 1
else
	echo "The series is not in $(uname -r)."
	exit 1
fi
