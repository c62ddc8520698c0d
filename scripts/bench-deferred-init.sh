#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Time deferred struct page init, and the whole boot, over thread counts.
#
# Every command turns its input into rows of CSV and works on those. This is one
# file so that it can be copied to a server.

set -eu -o pipefail
export LC_ALL=C

me=${0##*/}
HEADER=format,benchmark,subject,kernel,threads,run,ms,cpu_ms

usage() {
	cat <<EOF
Usage: $me [OPTION]... BZIMAGE
       $me record [OPTION]... [LOG]
       $me report [--csv FILE] FILE...
       $me plot --output PICTURE FILE...

With a kernel image, boots it in QEMU with each deferred_init_threads= value in
turn. Prints the median time and standard deviation of deferred init (its slowest
node) and of the boot up to init, with the speed-up over the first row.

  --threads LIST    threads per node, or percentages of a node's CPUs such as
                    50%; 0 is automatic (default: "1 2")
  --repeats N       boots with each (default: 10)
  --nodes N         nodes that share the CPUs and the memory (default: 1)
  --cpus N          CPUs in all (default: 2)
  --memory GIB      memory on those nodes in all (default: 16)
  --cpuless GIB     memory on one more node, without CPUs (default: none)
  --baseline IMAGE  another kernel, such as a stock one, as the first row
  --append TEXT     more kernel parameters
  --accel NAME      tcg or kvm (default: tcg)
  --prealloc        have the host back all memory first, so that its page faults
                    are not in the times
  --sparse          allow a guest of up to 32 times the host's free memory; its
                    kernel must not zero, poison or test free pages
  --csv FILE        add the results to FILE

record adds this boot's figures to a file, from dmesg or from LOG, and says which
value to boot with next. It never reboots, nor touches the boot loader.

  --threads LIST    (default: 1, 2, 4 and so on up to a node's CPUs, and 0)
  --repeats N       (default: 3)
  --cpus N          a node's CPUs (default: this machine's largest node)
  --csv FILE        (default: deferred-init.csv)

report prints each node's time, and then the table with means. A FILE is a kernel
log from dmesg, the journal, syslog or a console, with any number of boots, or a
CSV file from this script or the teardown benchmark. It may be gzipped, and - is
standard input.

plot draws speed-up against threads as a .svg or .png file.

Guests need qemu-system-x86_64, cpio and a static busybox, and plot needs gnuplot.
The CSV columns are described in Documentation/admin-guide/mm/parallel.rst.
EOF
}

die() {
	echo "$me: $*" >&2
	exit 1
}

# number OPTION VALUE MIN MAX
number() {
	local value=${2//[[:space:]]/}

	if ! [[ $2 =~ ^[[:space:]]*[0-9]{1,9}[[:space:]]*$ ]] ||
		((10#$value < $3 || 10#$value > $4)); then
		die "$1: '$2' is not a whole number from $3 to $4"
	fi
	echo $((10#$value))
}

need() {
	for tool; do
		command -v "$tool" >/dev/null || die "$tool is not installed"
	done
}

# Set $counts from --threads, for a node with this many CPUs.
parse_threads() {
	local words word

	read -ra words <<<"${threads//[,$'\r\n']/ }"
	((${#words[@]})) || die "--threads: the list is empty"
	counts=()
	for word in "${words[@]}"; do
		if [[ $word == *% ]]; then
			word=$(number "--threads percentage" "${word%\%}" 1 100)
			word=$(((word * $1 + 99) / 100))
		fi
		word=$(number --threads "$word" 0 65536)
		[[ " ${counts[*]} " == *" $word "* ]] || counts+=("$word")
	done
}

# Turn a kernel log into rows. Whatever precedes a message on its line is ignored,
# but for the kernel's own timestamp.
log_rows() {
	NAME=$1 awk '
	# In seconds, or "".
	function timestamp(before,   time, part) {
		if (match($0, /"_SOURCE_(MONOTONIC|BOOTTIME)_TIMESTAMP" *: *"[0-9]+/)) {
			time = substr($0, RSTART, RLENGTH)
			sub(/.*"/, "", time)
			return time / 1e6
		}
		if (before ~ /"msg": *"$/)
			return json_time
		if (before ~ /^[0-9]+,[0-9]+,[0-9]+,[^;]*;/ && split(before, part, ","))
			return part[3] / 1e6
		if (match(before, /T[0-9:]+,[0-9]+/)) {
			split(substr(before, RSTART + 1, RLENGTH - 1), part, /[:,]/)
			time = part[1] * 3600 + part[2] * 60 + part[3] + part[4] / 1e6
			if (/Linux version/)
				power_on = time
			return power_on == "" ? "" : (time - power_on + 86400) % 86400
		}
		time = ""
		while (match(before, /\[ *[0-9]+[.,][0-9]+[] ]/)) {
			time = substr(before, RSTART + 1, RLENGTH - 2)
			before = substr(before, RSTART + RLENGTH)
			sub(/,/, ".", time)
			time += 0
		}
		return time
	}

	# Does this line have the message? If so, set "word" and "stamp".
	function says(message) {
		if (!match($0, message))
			return 0
		split(substr($0, RSTART), word, " ")
		stamp = timestamp(substr($0, 1, RSTART - 1))
		return 1
	}

	# As the kernel reads it: the last value that is a number counts.
	function requested(   arg, n, i, value) {
		gsub(/\\?"/, "", cmdline)
		n = split(cmdline, arg, " ")
		for (i = 1; i <= n && arg[i] != "--"; i++)
			if (arg[i] ~ /^deferred[-_]init[-_]threads=\+?[0-9]+$/)
				value = substr(arg[i], index(arg[i], "=") + 1) + 0
		return value > 65536 ? 65536 : value + 0
	}

	function likely_cause() {
		if (kernel != "" && reached_init)
			return "its kernel lacks CONFIG_DEFERRED_STRUCT_PAGE_INIT, " \
			       "or had too little memory to defer any"
		if (kernel != "")
			return "it ends too early in the boot"
		if (!NR)
			return "it is empty; reading the kernel log may need root"
		return "the start of a boot is not in it. The ring buffer may have wrapped " \
		       "(try journalctl -k -b, or log_buf_len=4M), or the console was quiet"
	}

	function complain(text) {
		print ENVIRON["NAME"] ": " text >"/dev/stderr"
	}

	# Either message of a node will do, and a second of one kind starts a new boot.
	function add_node(node, seen) {
		if (seen || (nodes && reached_init))
			end_boot()
		if (!(node in ms) && !(node in us))
			order[++nodes] = node
	}

	function end_boot(   threads, run, i, node) {
		boots++
		if (nodes) {
			threads = !worked ? "stock" : cmdline != "" ? requested() : worked
			# What tells this boot from others, in any copy of its log.
			node = order[1]
			run = node in us ? us[node] "-" ms[node] : first_stamp
			if (run == "")
				run = substr(ENVIRON["NONCE"], 1, 8) "-" boots
			for (i = 1; i <= nodes; i++) {
				node = order[i]
				printf "1,deferred-init,node %d,%s,%s,%s,%.3f,\n", node, kernel,
				       threads, run, node in us ? us[node] / 1e3 : ms[node]
			}
			if (init_stamp != "")
				printf "1,boot,,%s,%s,%s,%.3f,\n", kernel, threads, run,
				       init_stamp * 1e3
			else
				untimed++
			if (kernel == "")
				headless++
			found++
		} else if (kernel != "") {
			complain("boot " boots " has no deferred init lines: " likely_cause())
			explained = 1
		} else {
			boots--
		}
		kernel = cmdline = first_stamp = init_stamp = ""
		nodes = worked = reached_init = 0
		split("", ms)
		split("", us)
	}

	# Two consoles on one port print everything twice.
	$0 == previous && /[0-9][.,:][0-9]/ { next }
	{ previous = $0 }
	/^ *"time": *[0-9.]+,/ {
		json_time = $0
		sub(/.*:/, "", json_time)
		json_time += 0
	}
	# dmesg --json --syslog runs each message on to the end of the log.
	/^ *"msg": "/ { sub(/\\n.*/, "\"") }
	says("Linux version [0-9]") {
		end_boot()
		kernel = word[3]
		gsub(/[^-+.~_0-9A-Za-z]/, "", kernel)
	}
	match($0, /Kernel command line: ?/) {
		text = substr($0, RSTART + RLENGTH)
		if (nodes)
			end_boot()
		if (/"(MESSAGE|msg)" *:/)
			sub(/"(,.*|})?$/, "", text)
		cmdline = (cmdline ~ /\\$/ ? cmdline : "") " " text
	}
	says("node [0-9]+ deferred pages initialised in [0-9]+ms") {
		add_node(word[2], word[2] in ms || word[2] in us)
		ms[word[2]] = word[7] + 0
		if (nodes == 1 && stamp != "")
			first_stamp = sprintf("%.0f-%d", stamp * 1e6, word[7])
	}
	says("node [0-9]+ deferred init: [0-9]+ pages, [0-9]+ threads, [0-9]+ us") {
		add_node(word[2], word[2] in us)
		us[word[2]] = word[9]
		if (word[7] + 0 > worked)
			worked = word[7] + 0
	}
	says("Run [^ ]+ as init process") && !reached_init {
		reached_init = 1
		init_stamp = stamp
	}
	END {
		end_boot()
		if (!found && !explained)
			complain("no deferred init lines: " likely_cause())
		if (headless)
			complain(headless " of its boots lack their start, so nodes may be " \
				 "missing, and a thread count of 0 may show as another")
		if (untimed)
			complain(untimed " of its boots have no boot time, which needs the " \
				 "line \"Run ... as init process\" with the kernel\047s timestamp")
		exit !found
	}'
}

# Check saved rows, as a spreadsheet or an editor may have left them.
csv_rows() {
	NAME=$1 HEADER=$HEADER awk '
	function refuse(text) {
		printf "%s, line %d: %s\n", ENVIRON["NAME"], NR, text >"/dev/stderr"
		exit 1
	}

	{ gsub(/"/, "") }
	tolower($0) ~ /benchmark/ && tolower($0) ~ /cpu.ms/ && match($0, /[,;\t]/) {
		separator = substr($0, RSTART, 1)
		gsub(/[^A-Za-z,;\t]/, "")
		split("", column)
		for (i = width = split(tolower($0), name, separator); i; i--)
			column[name[i] == "cpums" ? "cpu_ms" : name[i]] = i
		columns = split(ENVIRON["HEADER"], name, ",")
		for (i = 1; i <= columns; i++)
			if (!(name[i] in column))
				refuse("the column " name[i] " is missing")
		next
	}
	!separator || !/[0-9]/ { next }
	{
		sub(/^ +/, "")
		if (split($0, cell, " *" separator " *") > width)
			refuse("it has more cells than the header; is there a \"" separator \
			       "\" in a number?")
		row = ""
		for (i = 1; i <= columns; i++) {
			value = cell[column[name[i]]]
			sub(/ +$/, "", value)
			if (i == 1 && value != "1")
				refuse("format \"" value "\" is unknown; this script reads 1")
			if (name[i] ~ /ms$/)
				sub(/,/, ".", value)
			if (name[i] == "threads" && value !~ /^([0-9]+|stock)$/ ||
			    name[i] == "ms" && value !~ /^[0-9]+(\.[0-9]+)?(E[-+][0-9]+)?$/ ||
			    value ~ /,/)
				refuse("\"" value "\" is not a value for " name[i])
			row = row (i > 1 ? "," : "") value
		}
		print row
	}'
}

has_header() {
	grep -aqiE 'benchmark.*cpu.ms|cpu.ms.*benchmark' -- "$1"
}

# As from journalctl -r.
is_reversed() {
	[[ $(grep -aoE 'Linux version [0-9]|Kernel command line' -- "$1") == Kernel*version\ ? ]]
}

# Print the rows in these logs and CSV files. A run that is there twice counts once.
rows() {
	local file nonce reader

	for file; do
		[[ $file == - || (-r $file && ! -d $file) ]] || die "cannot read $file"
		# Consoles add NULs, carriage returns and colours.
		gzip -dcf -- "$file" | tr -d '\0' | tr '\r' '\n' |
			sed -e 's/\x1b\[[0-9;?]*[A-Za-z]//g' -e '/^$/d' >"$work/input"
		if has_header "$work/input"; then
			csv_rows "$file" <"$work/input"
		else
			nonce=$(sha256sum <"$work/input")
			is_reversed "$work/input" && reader='tac' || reader='cat'
			# Most rotated logs hold no boot, and that must not hide the others.
			$reader "$work/input" | NONCE=$nonce log_rows "$file" || true
		fi
	done >"$work/all"
	awk -F, '!seen[$2, $3, $5, $6]++' "$work/all"
}

# Append the results that it lacks to the file that --csv names.
save() {
	local known=0

	[[ -n $csv ]] || return 0
	[[ $csv != - && (-f $csv || ! -e $csv) ]] || die "--csv: $csv is not a regular file"
	touch -- "$csv"
	if [[ -s $csv ]]; then
		has_header "$csv" || die "$csv is not a file of results"
		rows "$csv" >"$work/known"
		known=$(wc -l <"$work/known")
		rows "$csv" "$work/results"
	else
		rows "$work/results"
	fi >"$work/merged"

	[[ -z $(tail -c 1 -- "$csv") ]] || echo >>"$csv"
	grep -qxF $HEADER -- "$csv" || echo $HEADER >>"$csv"
	tail -n +$((known + 1)) "$work/merged" >>"$csv"
}

# From rows, print subject,threads,runs,time,deviation,speed-up. The time is the
# mean or the median, and the speed-up is over the subject's first thread count,
# which for the boot must be that of deferred init.
statistics() {
	awk -F, -v OFS=, '
	NR == 1 { next }
	{
		subject = $2 == "teardown" ? $3 : $2 == "boot" ? "boot" : "deferred init"
		rank = $5 == "stock" ? -1 : $5 == 0 ? 1e6 : $5 + 0
		if (!(subject in lowest) || rank < lowest[subject])
			lowest[subject] = rank
		key = subject OFS rank OFS $5 OFS $6
		# Deferred init takes as long as its slowest node.
		if (!(key in time) || $7 + 0 > time[key])
			time[key] = $7 + 0
	}
	END {
		for (key in time)
			printf "%s,%.6f,%d\n", key, time[key],
			       key !~ /^boot,/ || lowest["boot"] == lowest["deferred init"]
	}' | sort -t, -k1,1 -k2,2g -k5,5g | awk -F, -v centre="$1" '
	function finish(   i, sum, squares, time) {
		for (i = 1; i <= n; i++)
			sum += value[i]
		for (i = 1; i <= n; i++)
			squares += (value[i] - sum / n) ^ 2
		time = sum / n
		if (centre == "median")
			time = (value[int((n + 1) / 2)] + value[int(n / 2) + 1]) / 2
		if (!(subject in first))
			first[subject] = time
		printf "%s,%s,%d,%.1f,%s,%s\n", subject, threads, n, time,
		       (n > 1 ? sprintf("%.1f", sqrt(squares / (n - 1))) : "-"),
		       time && has_base ? sprintf("%.2fx", first[subject] / time) : "-"
		n = 0
	}

	n && ($1 != subject || $3 != threads) { finish() }
	{ subject = $1; threads = $3; has_base = $6; value[++n] = $5 }
	END { if (n) finish() }'
}

table() {
	statistics "$1" | awk -F, '
	function cells(line,   cell) {
		if (!split(line, cell, ","))
			return sprintf(" %9s %10s %9s", "-", "-", "-")
		return sprintf(" %9s %10s %9s", cell[4], cell[5], cell[6])
	}

	$1 == "boot" { boot[$2] = $0; next }
	$1 != subject {
		init = $1 == "deferred init"
		printf "%s%s%8s%s%s %5s\n", subject == "" ? "" : "\n", init ? "" : $1 "\n",
		       "threads", cells(",,," (init ? "init ms" : "ms") ",deviation,speed-up"),
		       init ? cells(",,,boot ms,deviation,speed-up") : "", "runs"
		subject = $1
	}
	{ printf "%8s%s%s %5d\n", $2, cells($0), init ? cells(boot[$2]) : "", $3 }'
}

# Read the files into $work/results.
load() {
	(($#)) || die "name at least one file; see --help"
	{ echo "$HEADER" && rows "$@"; } >"$work/results"
	(($(wc -l <"$work/results") > 1)) || die "there are no results in $*"
	awk -F, -v me="$me" 'NR > 1 && $2 != "boot" && $4 != "" {
		row = ($2 == "teardown" ? $3 : $2) ", threads " $5
		if (row in kernel && kernel[row] != $4 && !said[row]++)
			print me ": " row ", mixes the kernels " kernel[row] " and " $4
		kernel[row] = $4
	}' "$work/results" >&2
}

list_nodes() {
	awk -F, '$2 == "deferred-init" {
		if (!($6 in boot))
			boot[$6] = ++boots
		printf "boot %d, threads %s, %s: %.1f ms\n", boot[$6], $5, $3, $7
	}
	END { if (boots) print "" }' "$work/results"
}

report() {
	load "$@"
	list_nodes
	table mean <"$work/results"
	save
}

plot() {
	[[ $output =~ \.(svg|png)$ ]] || die "--output must name a .svg or a .png file"
	local terminal="${BASH_REMATCH[1]/png/pngcairo} size 640,360 background 'white' noenhanced"

	need gnuplot
	load "$@"
	statistics median <"$work/results" | awk -F, '
	$2 != "stock" && $2 > 0 && $6 != "-" {
		if ($1 != subject)
			printf "%s\"%s\"\n", subject == "" ? "" : "\n\n", $1
		subject = $1
		print $2, $6 + 0
	}' >"$work/points"
	[[ -s $work/points ]] || die "no result has a thread count of 1 or more"

	(cd "$work" && gnuplot) >"$work/picture" <<EOF
set terminal $terminal
set xlabel 'threads'; set ylabel 'speed-up of the median'
set logscale x 2; set xtics 1, 2; set yrange [0:]; set offsets graph 0.05, graph 0.05, 0.3, 0
set key top left; set grid
plot for [i=0:$(($(grep -c '^"' "$work/points") - 1))] 'points' index i using 1:2 \
	with linespoints linewidth 2 pointtype 7 title columnheader(1)
EOF
	cp -- "$work/picture" "$output"
}

largest_node() {
	local node most=0 list

	for node in /sys/devices/system/node/node[0-9]*; do
		list=("$node"/cpu[0-9]*)
		[[ ! -e ${list[0]} ]] || ((${#list[@]} <= most)) || most=${#list[@]}
	done
	echo $((most ? most : $(getconf _NPROCESSORS_ONLN)))
}

record() {
	local count runs next='' fewest left=0

	(($# <= 1)) || die "record takes one log at most"
	: "${csv:=deferred-init.csv}" "${repeats:=3}" "${cpus:=$(largest_node)}"
	if [[ -z ${threads+set} ]]; then
		for ((count = 1; count < cpus; count *= 2)); do
			threads+="$count "
		done
		threads+="$cpus 0"
	fi
	parse_threads "$cpus"

	if (($#)); then
		load "$1"
	else
		dmesg >"$work/dmesg" || die "cannot read the kernel log; that may need root"
		# The ring buffer may have lost its own copy.
		echo "Kernel command line: $(</proc/cmdline)" | cat - "$work/dmesg" | load -
	fi
	list_nodes
	save

	# Take the values in turn, so that any drift affects them alike.
	load "$csv"
	fewest=$repeats
	for count in "${counts[@]}"; do
		runs=$(statistics mean <"$work/results" |
			awk -F, -v n="$count" '$1 == "deferred init" && $2 == n { print $3 }')
		((${runs:=0} >= repeats)) || left=$((left + repeats - runs))
		((runs >= fewest)) || fewest=$runs next=$count
	done

	table mean <"$work/results"
	if ((left)); then
		echo "Saved in $csv. Boots to go: $left. Boot next with deferred_init_threads=$next"
	else
		echo "Saved in $csv. The sweep is complete."
	fi
}

check_host() {
	local free needed=$(((memory + cpuless) * 1024)) hint="; see --sparse"

	free=$(awk '/^MemAvailable:/ { print int($2 / 1024) }' /proc/meminfo)
	if ((sparse)) && [[ $backing != prealloc* ]]; then
		needed=$((needed / 32 + 512)) hint=''
	fi
	((needed <= free)) || die "the guest needs $needed MiB, and this host has $free free$hint"
}

describe_machine() {
	local node

	((cpus % nodes == 0)) || die "$cpus CPUs cannot be shared evenly by $nodes nodes"
	case $accel in
	tcg) machine=(-accel "tcg,thread=multi" -cpu qemu64) ;;
	kvm) machine=(-accel kvm -cpu host) ;;
	*) die "--accel: '$accel' is neither tcg nor kvm" ;;
	esac

	local each=$((memory * 1024 / nodes)) cores=$((cpus / nodes))

	machine+=(-smp "$cpus,sockets=$nodes" -m "$((each * nodes + cpuless * 1024))M")
	for ((node = 0; node < nodes; node++)); do
		machine+=(-object "memory-backend-ram,id=near$node,size=${each}M,$backing" -numa
			"node,memdev=near$node,cpus=$((node * cores))-$(((node + 1) * cores - 1))")
	done
	if ((cpuless)); then
		machine+=(-object "memory-backend-ram,id=far,size=${cpuless}G,$backing"
			-numa "node,memdev=far")
	fi
}

fail_boot() {
	local log

	log=$(mktemp --suffix=.log)
	cp "$work/log" "$log"
	die "the guest $1; its log is $log"
}

# Boot an image with these parameters, and print its rows.
boot() {
	for _ in 1 2 3; do
		timeout --foreground 600 qemu-system-x86_64 -nodefaults -display none -no-reboot \
			"${machine[@]}" -serial stdio -kernel "$1" -initrd "$work/initramfs" \
			-append "console=ttyS0 quiet panic=-1 printk.time=1 $2 $append" \
			</dev/null >"$work/log" 2>&1 || fail_boot "hung, or QEMU failed"

		# QEMU 7.2 can run the int3 of a text patch when memory no longer holds it.
		grep -m 1 -A 8 -E 'WARNING:|BUG:|Oops' "$work/log" |
			grep -qzP '\A.*Oops: int3(.*\n)+?.* Code: .* (?!cc)\w\w <' || break
		echo "QEMU ran stale code; booting again" >&2
	done

	! grep -qE 'WARNING:|BUG:|Kernel panic' "$work/log" || fail_boot "warned or panicked"
	grep -q 'Run /init' "$work/log" || fail_boot "did not reach init"
	tr -d '\r' <"$work/log" | log_rows "$1" || fail_boot "deferred no pages"
}

guests() {
	local image repeat count

	(($# == 1)) || die "name one kernel image; see --help"
	: "${threads=1 2}" "${repeats:=10}" "${cpus:=2}"
	describe_machine
	parse_threads $((cpus / nodes))
	for image in "$1" ${baseline:+"$baseline"}; do
		[[ -f $image && -r $image ]] || die "cannot read the kernel image $image"
	done
	need qemu-system-x86_64 cpio busybox
	check_host

	# The console is slow, so the kernel boots quietly and init prints the log.
	cp "$(command -v busybox)" "$work/busybox"
	printf '#!/busybox sh\n/busybox dmesg\n/busybox poweroff -f\n' >"$work/init"
	chmod +x "$work/init"
	(cd "$work" && printf 'busybox\ninit\n' | cpio --quiet -o -H newc >initramfs)

	echo "$HEADER" >"$work/results"
	save
	for ((repeat = 1; repeat <= repeats; repeat++)); do
		echo "round $repeat of $repeats" >&2
		if [[ -n $baseline ]]; then
			boot "$baseline" '' | awk -F, -v OFS=, '{ $5 = "stock"; print }'
		fi
		for count in "${counts[@]}"; do
			boot "$1" "deferred_init_threads=$count"
		done
		save
	done >>"$work/results"

	table median <"$work/results"
	[[ $accel != tcg ]] || echo "These times come from emulation."
}

command=guests
case ${1-} in
record | report | plot) command=$1 && shift ;;
esac

unset threads
repeats='' cpus='' nodes=1 memory=16 cpuless=0 baseline='' append='' accel=tcg
backing=reserve=off sparse=0 csv='' output=''

case $command in
guests) options=threads:,repeats:,cpus:,csv:,nodes:,memory:,cpuless:,baseline:,append:,accel:
	options+=,prealloc,sparse ;;
record) options=threads:,repeats:,cpus:,csv: ;;
report) options=csv: ;;
plot) options=output: ;;
esac
args=$(getopt -n "$me" -o h -l "help,$options" -- "$@")
eval set -- "$args"
while [[ $1 != -- ]]; do
	case $1 in
	-h | --help) usage; exit ;;
	--prealloc) backing=prealloc=on,prealloc-threads=$(nproc); shift; continue ;;
	--sparse) sparse=1; shift; continue ;;
	--threads) threads=$2 ;;
	--repeats) repeats=$(number "$1" "$2" 1 1000) ;;
	--nodes) nodes=$(number "$1" "$2" 1 64) ;;
	--cpus) cpus=$(number "$1" "$2" 1 8192) ;;
	--memory) memory=$(number "$1" "$2" 1 65536) ;;
	--cpuless) cpuless=$(number "$1" "$2" 0 65536) ;;
	--baseline) baseline=$2 ;;
	--append) append=$2 ;;
	--accel) accel=$2 ;;
	--csv) csv=$2 ;;
	--output) output=$2 ;;
	esac
	shift 2
done
shift

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$command" "$@"
