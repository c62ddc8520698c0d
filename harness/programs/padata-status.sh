#!/bin/sh
# Says whether the running kernel has the series, which parts are on, what they have done since
# boot, and what one process or cgroup gets of them. It needs no other file.
set -eu

SERIES=/sys/kernel/mm/padata_series
COUNTERS=/sys/kernel/padata
CGROUPS=/sys/fs/cgroup
CPUS=/sys/devices/system/cpu

usage() {
	cat <<-END
	Usage: ${0##*/} [PID | CGROUP | --prometheus]

	With no argument, says which parts of the series are on and what they have done.
	It exits with 0 if any part is on in the running kernel, and with 1 if none is.
	With a process or a cgroup, it also says how much help that gets, and why not more.
	--prometheus writes the settings and counters for node_exporter's textfile collector.
	END
}

refuse() {
	echo "${0##*/}: $1" >&2
	exit 2
}

row() {
	printf '%-14s ' "$1"
	shift
	printf '%s\n' "$*"
}

rows() {
	while read -r line; do
		[ -z "$line" ] || row "$1" "$line"
	done
}

# The kernel gives nothing more after a short read, which is what "read" makes.
value_of() {
	[ ! -r "$1" ] || cat "$1"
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

# The counters whose names match.
batched() {
	awk -v names="^($1)$" 'sub(/^batch_/, "") && $1 ~ names {
		sub("_", " ", $1)
		printf "%s%s %s", n++ ? ", " : "pages: ", $2, $1
	}' /proc/vmstat
}

# Sets $state from a limit, whose value at which it is off is the second argument.
look_at() {
	value=
	if [ ! -e "/proc/sys/$1" ]; then
		state='not built'
		return
	fi

	built=yes
	value=$(value_of "/proc/sys/$1")
	if booted_off; then
		state='off (mm_parallel=off)'
	elif [ "$value" = "$2" ]; then
		state="off (${1%%/*}.${1#*/}=$2)"
	else
		state=on
	fi
}

# Its title, its sysctl, its Kconfig option and its counters.
fault_row() {
	look_at "vm/$2" 0
	if [ "$state" = on ] && [ "$batching" != on ]; then
		state='off (no batching)'
	elif [ "$state" = on ] && grep -qis "^$3 is off" $SERIES/left_out; then
		state='off (live patch)'
	fi
	row "$1" "$state${value:+; $(batched "$4")}"
}

machine() {
	if [ -d $SERIES ]; then
		built=yes
		row Version "$(value_of $SERIES/version)"
		rows 'Left out' <$SERIES/left_out
	fi

	look_at vm/batch_pages 0
	[ "$state" != on ] || active=yes
	batching=$state
	row Batching "$state${value:+; $(batched 'populated|unmapped|forked|filled|mapped|evicted')}"
	fault_row '- fault ahead' fault_ahead batched_fault_ahead '.*_ahead|taken_back'
	fault_row '- reuse' reuse_around batched_reuse reused

	look_at kernel/padata_max_helpers 0
	helpers=$state
	[ "$state" != on ] || state="on, up to $value"
	[ -z "$value" ] ||
		state="$state; $(($(cat $COUNTERS/helper_usec) / 1000)) ms of CPU time"
	row Helpers "$state"

	for kind in unmap populate fork; do
		look_at "vm/${kind}_threads" 1
		if [ "$state" = on ] && [ "$helpers" != on ]; then
			state='off (no helpers)'
		elif [ "$state" = on ] && grep -qis "^parallel_$kind is off" $SERIES/left_out; then
			state='off (live patch)'
		elif [ "$state" = on ]; then
			active=yes
			[ "$value" = 0 ] || state="on, up to $value threads"
		fi
		row "- $kind" "$state${value:+; $(jobs_of $kind)}"
	done

	# Only root may read the log on most distributions, and the boot may have left it.
	boot=$(dmesg 2>/dev/null | grep -oE '(node [0-9]+ deferred|memory) init: .*') && built=yes ||
		boot='not in the part of the kernel log that this user can read'
	echo "$boot" | rows Boot
}

# How many CPUs of the first list are in none of the others.
count_cpus() {
	printf '%s\n' "$@" | awk -F , '{
		for (i = 1; i <= NF; i++) {
			ends = split($i, range, "-")
			for (cpu = range[1] + 0; $i ~ /^[0-9]/ && cpu <= range[ends] + 0; cpu++)
				usable[cpu] = NR == 1
		}
	} END { for (cpu in usable) count += usable[cpu]; print count + 0 }'
}

# A job can have no more threads than this, for this reason.
at_most() {
	if [ "$1" -lt "$threads" ]; then
		threads=$1 why=$2
	elif [ "$1" = "$threads" ] && [ "$1" = 1 ]; then
		why="$why
$2"
	fi
}

cpu_limits() {
	allowed=$(count_cpus "$1")
	usable=$(count_cpus "$1" "$(value_of $CPUS/isolated)" "$(value_of $CPUS/nohz_full)")
	at_most "$allowed" "It may run only on CPU $1. Widen its affinity or its cpuset."
	at_most $((usable + 1)) "Helpers stay off its isolated and nohz_full CPUs. Allow it others."
}

process_limits() {
	# The fields that follow the name, which can have any character.
	# shellcheck disable=SC2046
	set -- $(tr '\n' ' ' <"/proc/$pid/stat" | sed 's/.*) //')
	[ "${17}" -le 10 ] || at_most 1 "Its nice value is ${17}. Lower that to 10 or less."
	case ${39} in
	5) at_most 1 'Its policy is SCHED_IDLE. Give it SCHED_OTHER or SCHED_BATCH.' ;;
	1 | 2 | 6) at_most 1 'It is realtime, so only its exit is helped. Use a normal thread.' ;;
	esac

	if value_of "/proc/$pid/cpu_resctrl_groups" | grep -q '^res:/.'; then
		at_most 1 'It is in a resctrl group. Move it to the default one.'
	fi
	cpu_limits "$(awk '$1 == "Cpus_allowed_list:" { print $2 }' "/proc/$pid/status")"
}

# Those of one cgroup, which hold for all that are below it.
cgroup_limits() {
	name=${1#"$CGROUPS"}
	weight=$(value_of "$1/cpu.weight")
	if [ "$(value_of "$1/cpu.idle")" = 1 ]; then
		at_most 1 "$name has cpu.idle=1. Set that to 0."
	elif [ "${weight:-100}" -lt 11 ]; then
		at_most 1 "$name has cpu.weight=$weight. Raise that to 11 or more."
	fi

	quota=$(value_of "$1/cpu.max")
	case $quota in [0-9]*)
		worth=$((${quota% *} / ${quota#* }))
		at_most $((worth ? worth : 1)) \
			"$name has cpu.max=$quota. Raise that by one period for each thread."
	esac

	# Each CPU must have room for a step of 2 MiB, and for what it charges in advance.
	for limit in memory.max memory.high; do
		bytes=$(value_of "$1/$limit")
		case $bytes in [0-9]*)
			[ $((bytes - $(value_of "$1/memory.current"))) -ge $((online * 2621440)) ] ||
				row Memory "$name is at its $limit, where taking memory is not sped up." \
					'Raise the limit, or make room with memory.reclaim.'
		esac
	done
}

jobs_in_words() {
	awk 'BEGIN {
		say["parallel"] = "had help"
		say["serial_cpus"] = "had no other CPU"
		say["serial_priority"] = "had too low a priority or weight"
		say["serial_quota"] = "had too little of cpu.max"
		say["serial_cap"] = "met kernel.padata_max_helpers"
		say["serial_busy"] = "ended before a helper found an idle CPU"
		say["serial_nomem"] = "had no memory for a plan"
		say["serial_resctrl"] = "were in a resctrl group"
		say["serial_ext"] = "ran under sched_ext"
		say["serial_mapping"] = "populated a kind of mapping that gets no helpers, such as a file"
	}
	$1 in say && $2 { print $2 " " say[$1]; any = 1 }
	END { if (!any) print "None has been large enough for helpers." }' "$1"
}

# Sets $pid, and $cgroup to a directory if there is one.
find_subject() {
	case $1 in
	*[!0-9]*)
		cgroup=$CGROUPS/${1#"$CGROUPS"}
		[ -e "$cgroup/cgroup.controllers" ] || refuse "'$1' is neither a process nor a cgroup v2"
		;;
	*)
		pid=$1
		[ -r "/proc/$pid/stat" ] || refuse "there is no process $pid"
		cgroup=$CGROUPS/$(sed -n 's/^0:://p' "/proc/$pid/cgroup")
		;;
	esac
	cgroup=$(readlink -f "$cgroup")
}

subject() {
	echo
	name=${cgroup#"$CGROUPS"}
	[ -z "$pid" ] || row Process "$pid, $(value_of "/proc/$pid/comm")"
	row Cgroup "${name:-/}"

	online=$(count_cpus "$(value_of $CPUS/online)")
	threads=$online why="That is all the CPUs of this machine."
	if [ "$helpers" = on ]; then
		at_most $(($(value_of /proc/sys/kernel/padata_max_helpers) + 1)) \
			'That is kernel.padata_max_helpers, and the caller. Raise the sysctl.'
	else
		at_most 1 "Helpers are $helpers."
	fi
	[ "$(value_of /sys/kernel/sched_ext/state)" != enabled ] ||
		at_most 1 'A sched_ext scheduler is loaded. Unload it.'

	list='' at=$cgroup
	while [ ${#at} -gt ${#CGROUPS} ]; do
		cgroup_limits "$at"
		list=${list:-$(value_of "$at/cpuset.cpus.effective")}
		at=${at%/*}
	done
	if [ "$pid" ]; then
		process_limits
	else
		cpu_limits "${list:-$(value_of $CPUS/online)}"
	fi

	if [ "$threads" = 1 ]; then
		row Gets 'No helpers.'
	else
		row Gets "Up to $threads threads for a job."
	fi
	echo "$why" | rows 'Why not more'
	[ ! -r "$cgroup/cpu.stat.helpers" ] ||
		jobs_in_words "$cgroup/cpu.stat.helpers" | rows "Cgroup's jobs"
	echo
}

# The name, the type and the help text of a metric. Its samples are on standard input.
metric() {
	awk -v name="padata_$1" -v type="$2" -v help="$3" '
		NR == 1 { printf "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type }
		{ print name $0 }'
}

# A sample for each of these files, with its name as this label.
samples() {
	label=$1
	shift
	for file; do
		[ ! -r "$file" ] || echo "{$label=\"${file##*/}\"} $(value_of "$file")"
	done
}

prometheus() {
	echo " $((${#active} > 0))" | metric active gauge 'Whether any part of the series is on.'
	if [ -d $SERIES ]; then
		echo "{version=\"$(value_of $SERIES/version)\"} 1" |
			metric series_info gauge 'The version of the series.'
		echo " $(wc -l <$SERIES/left_out)" |
			metric parts_left_out gauge 'The parts that this kernel was built without.'
	fi
	samples sysctl /proc/sys/vm/batch_pages /proc/sys/vm/fault_ahead /proc/sys/vm/reuse_around \
		/proc/sys/vm/unmap_threads /proc/sys/vm/populate_threads /proc/sys/vm/fork_threads \
		/proc/sys/kernel/padata_max_helpers | metric setting gauge 'The value of a sysctl.'
	sed -nE 's/^(unmap|populate|fork)_(parallel|serial_[a-z]+)/{kind="\1",result="\2"}/p' \
		/proc/vmstat | metric calls_total counter 'Large calls, by how they were run.'
	sed -nE 's/^batch_([a-z_]+)/{call="\1"}/p' /proc/vmstat |
		metric batched_pages_total counter 'Pages that were handled in batches.'
	samples result $COUNTERS/parallel $COUNTERS/serial_* |
		metric jobs_total counter 'Jobs, by whether a helper took part, or why none did.'
	value_of $COUNTERS/helper_usec | awk '{ printf " %.6f\n", $1 / 1e6 }' |
		metric helper_cpu_seconds_total counter 'The CPU time of helpers.'
}

built='' active='' pid='' cgroup=''
[ $# -le 1 ] || refuse 'it takes one argument at most; see --help'
case ${1:-} in
'') machine ;;
-h | --help) usage; exit ;;
--prometheus) machine >/dev/null; prometheus; exit ;;
-*) refuse "unknown argument '$1'; see --help" ;;
*) find_subject "$1"; machine; subject ;;
esac

if [ "$active" ]; then
	echo "The series is active in $(uname -r)."
elif [ "$built" ]; then
	echo "The series is in $(uname -r), but nothing of it is on after the boot."
	exit 1
else
	echo "The series is not in $(uname -r)."
	exit 1
fi
