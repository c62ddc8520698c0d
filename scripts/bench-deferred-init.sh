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

# For awk: where a value of the threads column goes in a table. The first is the baseline.
RANK='function rank_of(threads) {
	if (threads ~ /^off/)
		return substr(threads, 5) - 1e5
	return threads == "stock" ? -3e5 : threads == "control" ? -2e5 : threads + 0 ? threads : 1e6
}'

usage() {
	cat <<EOF
Usage: $me [OPTION]... BZIMAGE
       $me record [OPTION]... [LOG]
       $me report [--csv FILE] FILE...
       $me plot --output PICTURE FILE...

With a kernel image, boots it in QEMU with each deferred_init_threads= value in
turn. Prints the median time and standard deviation of deferred init (its slowest
node) and of the boot up to init. The speed-up over the first row is a geometric
mean. From two runs on it has a 95% confidence interval, and reads "no difference"
if that spans 1. Guests are compared round by round, in an order that rotates.

  --threads LIST    threads per node, or percentages of a node's CPUs such as
                    50%; 0 is automatic, and off is mm_parallel=off
                    (default: "1 2")
  --repeats N       rounds, with one boot of each (default: 10)
  --nodes N         nodes that share the CPUs and the memory (default: 1)
  --cpus N          CPUs in all (default: 2)
  --memory GIB      memory on those nodes in all (default: 16)
  --cpuless GIB     memory on one more node, without CPUs (default: none)
  --baseline IMAGE  another kernel, such as a stock one, as the first row. It boots
                    again as "control", which shows the noise and is not saved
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
standard input. --csv adds the results to its file, and the table covers all of it.
A log may be quoted and wrapped, as in a mail. Lines that cannot be read are listed.

A boot counts under the settings that the kernel took, and any that it refused are
named. One with mm_parallel=off is in the row "off", or "off/N" if it also has
deferred_init_threads=N. That row is the baseline, unless there is a "stock" one.

plot draws speed-up against threads as a .svg or .png file, with 0 as "auto".

If the kernel logs "memory init", every command also has the mean of each phase.

Guests need qemu-system-x86_64 (8.1 or later for tcg), cpio and a static busybox,
and plot needs gnuplot.
The CSV columns are described in Documentation/admin-guide/mm/parallel-boot.rst.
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
		[[ $word == off ]] || word=$(number --threads "$word" 0 65536)
		[[ " ${counts[*]} " == *" $word "* ]] || counts+=("$word")
	done
}

# The kernel parameter for one of $counts.
parameter() {
	[[ $1 == off ]] && echo mm_parallel=off || echo "deferred_init_threads=$1"
}

# Find our messages in a kernel log, wherever their lines are broken. Print three
# fields for each, with tabs between them: its kind, what precedes it without
# spaces, and its values. A break in the command line becomes \001.
messages() {
	NAME=$1 awk -v OFS='\t' '
	# A pattern for this text with a break anywhere. # is a number, % a name and @ a path.
	function breakable(text,   i, c, pattern) {
		for (i = 1; i <= length(text); i++) {
			c = substr(text, i, 1)
			pattern = pattern (c ~ /[(|)+]/ ? c : c == " " ? "[ \n]+" : \
					   c == "#" ? "[0-9][0-9\n]*" : \
					   c == "%" ? "[a-z_][a-z_\n]*" : \
					   c == "@" ? "([-+./_0-9A-Za-z]\n?)+" : c "\n?")
		}
		return pattern
	}

	function squeezed(text) {
		gsub(/[ \n]+/, "", text)
		return text
	}

	# Does "body" start with this? If so, set "said" to that part and "rest" to the other.
	function says(text) {
		if (!(text in compiled))
			compiled[text] = "^" breakable(text)
		if (!match(body, compiled[text]))
			return 0
		said = substr(body, 1, RLENGTH)
		rest = substr(body, RLENGTH + 1)
		return 1
	}

	# The same for a whole message, which is then printed with its numbers.
	function copied(kind, text) {
		if (!says(text) || said !~ /\n$/ && rest ~ /^[a-z]/)
			return 0
		said = squeezed(said)
		gsub(/[^0-9]+/, " ", said)
		print kind, before, said
		return 1
	}

	function release(   text) {
		says("Linux version ")
		if (!match(rest, /^[^ (:]+[ \n]+\(/))
			match(rest, /^[^ \n]+/)
		text = substr(rest, 1, RLENGTH)
		gsub(/[^-+.~_0-9A-Za-z]/, "", text)
		return text
	}

	# Nothing marks its end, so it runs up to whatever looks like another message.
	function command_line(   text) {
		text = rest
		if (before ~ /"(MESSAGE|msg)":"$/) {
			match(text, /^([^"\\]|\\\n?.)*/)
			text = substr(text, 1, RLENGTH)
			gsub(/\\\n?"/, "\"", text)
			gsub(/\\\n?\\/, "\\", text)
		}
		if (match(text, /[^="!]\n([A-Z][a-z]+|[^ =\n]+:)[ \n]|.\[[ \n]*[0-9]+[.,][0-9]/))
			text = substr(text, 1, RSTART)
		if (match(text, /[ \n]\\[ \n]/))
			text = substr(text, 1, RSTART + 1)
		sub(/[ \n]+$/, "", text)
		gsub(/\n/, "\001", text)
		return text
	}

	# The phases of a line that is cut short do not add up to its total.
	function copied_phases(   text, word, n, i, sum) {
		if (!says("memory init: # us(, % #)+"))
			return 0
		# Digits at the start of the next line may or may not be part of it.
		do {
			text = said
			gsub(/\n/, "", text)
			sub(/^[^0-9]*/, "", text)
			gsub(/[0-9]+/, " & ", text)
			gsub(/us *,|,/, " ", text)
			n = split(text, word, " ")
			sum = 0
			for (i = 3; i <= n; i += 2)
				sum += word[i]
			if (n % 2 && sum == word[1] + 0) {
				print "phases", before, text
				return 1
			}
		} while (sub(/\n[0-9]*$/, "", said))
		return 0
	}

	function copied_refusal(name) {
		if (!says(name ": ignoring ") ||
		    !match(rest = squeezed(rest), /^\\?".*",which/))
			return 0
		sub(/^\\?"/, "", rest)
		sub(/\\?",which.*/, "", rest)
		print "refused", before, name "=" rest
		return 1
	}

	function understood() {
		if (says("Linux version #"))
			print "version", before, release()
		else if (says("Kernel command line:"))
			print "cmdline", before, command_line()
		else if (says("mm_parallel: (on|off)"))
			print "switch", before, squeezed(said) ~ /off$/
		else
			# Of the two wordings in ms, the first dates from 5.8. The second is
			# that of 4.2 to 5.7, and of RHEL 7.
			return copied("ms", "node # deferred pages initialised in #ms") ||
			       copied("ms", "node # initialised, # pages in #ms") ||
			       copied("us", "node # deferred init: # pages, # threads, # us") ||
			       copied("init", "Run @ as init process") ||
			       copied("freed", "Freeing unused kernel") ||
			       copied("clamped", "deferred_init_threads: more than node # " \
						 "can use, clamped to #") ||
			       copied_refusal("deferred_init_threads") ||
			       copied_refusal("mm_parallel") || copied_phases()
		return 1
	}

	# Earlier lines count only if they end as the prefix of a message does.
	function prefix(text,   all) {
		all = squeezed(text)
		if (all !~ /([];"]|kernel:|[-+][0-9][0-9]:?[0-9][0-9])$/) {
			sub(/.*\n/, "", text)
			all = squeezed(text)
		}
		return length(all) > 200 ? substr(all, length(all) - 199) : all
	}

	function scan(text,   head, journal_time) {
		if (text !~ heads)
			return
		gsub(/\t/, " ", text)
		head = squeezed(text)
		if (match(head, /"_SOURCE_(MONOTONIC|BOOTTIME)_TIMESTAMP":"[0-9]+"/))
			journal_time = substr(head, RSTART, RLENGTH)
		while (match(text, heads)) {
			head = substr(text, RSTART, RLENGTH)
			before = substr(text, 1, RSTART - 1)
			text = substr(text, RSTART + RLENGTH)
			before = journal_time prefix(before)
			body = head (match(text, heads) ? substr(text, 1, RSTART - 1) : text)
			if (understood())
				continue
			gsub(/[^!-~]+/, " ", body)
			sub(/ $/, "", body)
			unread = unread "\n  " substr(body, 1, 160)
			unreadable++
		}
	}

	BEGIN {
		heads = breakable("Linux version #|Kernel command line:|memory init:|" \
				  "node # (deferred |initialis)|mm_parallel:|" \
				  "deferred_init_threads:|Run (/|@ as init)|Freeing unused kernel")
		heads = heads "|node [0-9]+ (defe?r?r?e?|init?i?a?l?i?)\n"
		# How dmesg, /dev/kmsg, syslog and the journal start a line.
		starts = "^ *(<[0-9]+>|\\[ *([0-9+]|[A-Z][a-z][a-z]|$)|[{]|\"time\":|kern *:|" \
			 "[0-9]+,[0-9]+,[0-9]+,|[0-9]+-[0-9]+-[0-9]+T|" \
			 "[A-Z][a-z][a-z] +[0-9]+ [0-9]+:)"
	}
	# dmesg --json --syslog runs each message on to the end of the log.
	/^ *"msg": "/ { sub(/\\n.*/, "\"") }
	# Lines without such a start are searched together, in pieces of a bounded size.
	$0 ~ starts || length(lines) > (/^[A-Z][a-z]+ / ? 8192 : 65536) {
		scan(lines)
		lines = ""
	}
	{ lines = lines $0 "\n" }
	END {
		scan(lines)
		if (NR)
			print "end"
		if (unreadable)
			printf "%s: %d of its lines cannot be read, so figures may be missing or " \
			       "too low:%s\n", ENVIRON["NAME"], unreadable, unread >"/dev/stderr"
	}'
}

# log_rows NAME [THREADS]
#
# Turn what messages prints into rows. THREADS overrides what the log says.
log_rows() {
	NAME=$1 awk -F'\t' -v label="${2-}" '
	# The time that the kernel gave a message, in seconds, or "".
	function timestamp(before,   time, part) {
		if (before ~ /^"_SOURCE_/ && split(before, part, "\""))
			return part[4] / 1e6
		if (match(before, /"time":[0-9.]+,/))
			return substr(before, RSTART + 7, RLENGTH - 8) + 0
		if (before ~ /^[0-9]+,[0-9]+,[0-9]+,[^;]*;/ && split(before, part, ","))
			return part[3] / 1e6
		if (match(before, /T[0-9:]+,[0-9]+/)) {
			split(substr(before, RSTART + 1, RLENGTH - 1), part, /[:,]/)
			time = part[1] * 3600 + part[2] * 60 + part[3] + part[4] / 1e6
			if ($1 == "version")
				power_on = time
			return power_on == "" ? "" : (time - power_on + 86400) % 86400
		}
		time = ""
		while (match(before, /\[[0-9]+[.,][0-9]+[]<]/)) {
			time = substr(before, RSTART + 1, RLENGTH - 2)
			before = substr(before, RSTART + RLENGTH)
			sub(/,/, ".", time)
			time += 0
		}
		return time
	}

	function older_than(major, minor,   part) {
		split(kernel, part, ".")
		return kernel != "" && part[1] * 1000 + part[2] < major * 1000 + minor
	}

	# Does a parameter of ours go on after this break in the command line?
	function goes_on(arg, rest,   whole) {
		whole = arg rest
		gsub(/["\001]/, "", whole)
		gsub(/"/, "", arg)
		if (whole !~ /^(deferred[-_]init[-_]threads=|mm[-_]parallel=|--( |$))/)
			return 0
		if (arg !~ /=/)
			return arg != "--"
		sub(/[ \001].*/, "", rest)
		if (arg ~ /=[+oO]?$/ || rest == "%" || index(refused, arg rest "\""))
			return rest !~ /=/
		# A number by itself is a run level, unless more threads were asked for.
		return rest ~ /^[0-9]+%?$/ &&
		       worked + (clamp > 0) > substr(arg, index(arg, "=") + 1) + 0
	}

	function refuse(arg) {
		if (!index(refused, "\"" arg "\""))
			refused = refused (refused == "" ? "" : " and ") "\"" arg "\""
	}

	# Quotes may surround a parameter or its value. The last valid value counts.
	function take(arg,   quoted, name, value) {
		quoted = sub(/^"/, "", arg)
		if (match(arg, /^[^=]+="/)) {
			arg = substr(arg, 1, RLENGTH - 1) substr(arg, RLENGTH + 1)
			quoted = 1
		}
		if (quoted)
			sub(/"$/, "", arg)
		name = arg
		sub(/=.*/, "", name)
		value = substr(arg, length(name) + 2)
		gsub(/-/, "_", name)
		if (name == "deferred_init_threads") {
			# The kernel looks no further once a number overflows.
			if (value ~ /^\+?[0-9]+$/ ||
			    match(value, /^\+?[0-9]+/) && substr(value, 1, RLENGTH) + 0 >= 2 ^ 64)
				requested = value + 0 > 65536 ? 65536 : value + 0
			else
				refuse(name "=" value)
		} else if (name == "mm_parallel" && !switch_logged) {
			# Only the first letters matter. 6.12 lacks "enable" and "disable".
			value = tolower(value)
			if (value ~ /^([yt1nf0]|o[nf])/ || value ~ /^[ed]/ && !older_than(6, 13))
				off = value ~ /^([nf0d]|of)/
			else
				refuse(name "=" substr(arg, length(name) + 2))
		}
		return arg != "--"
	}

	# As the kernel does: quotes hide spaces, and whatever follows "--" is for init.
	function read_cmdline(   i, c, arg, quoted) {
		for (i = 1; i <= length(cmdline); i++) {
			c = substr(cmdline, i, 1)
			if (c == "\001" && (quoted || goes_on(arg, substr(cmdline, i + 1))))
				continue
			if (c == "\"")
				quoted = !quoted
			if (quoted || c != " " && c != "\001")
				arg = arg c
			else if (take(arg))
				arg = ""
			else
				return
		}
		take(arg)
	}

	# The threads column of this boot. Says where the kernel did not do as it was told.
	function setting(   name, text) {
		if (!worked && !switch_logged)
			return "stock"
		requested = 0
		read_cmdline()
		if (cmdline == "" && !off && refused !~ /"deferred/)
			requested = worked
		name = !off ? requested : requested ? "off/" requested : "off"
		text = "It ran with " (off ? "mm_parallel=off and " : "") \
		       "deferred_init_threads=" requested (requested ? "" : " (automatic)") \
		       (worked ? ", used up to " worked " threads on a node," : "") \
		       " and counts in the row \"" name "\"."
		if (refused ~ /"deferred[^"]*%"/)
			text = text " The kernel takes only a whole number; a percentage is " \
			       "for the --threads of this script."
		if (refused != "")
			complain("boot " boots ": the kernel refused " refused ". " text)
		else if (clamp)
			complain("boot " boots ": the kernel clamped the threads of a node to " \
				 clamp ". " text)
		return name
	}

	function causes(   text) {
		if (!NR)
			return "it is empty; reading the kernel log may need root"
		if (kernel == "")
			return "the start of a boot is not in it. The ring buffer may have " \
			       "wrapped (try journalctl -k -b, or log_buf_len=4M), the console " \
			       "may have been quiet, or it may not be a kernel log"
		if (older_than(4, 2))
			text = "\n  - the kernel is older than 4.2, and has no backport of it"
		if (!reached_init)
			text = text "\n  - the log ends too early in the boot" \
			       "\n  - a quiet console or a log level hid informational messages"
		return "the possible causes are" text \
		       "\n  - the kernel lacks CONFIG_DEFERRED_STRUCT_PAGE_INIT" \
		       "\n  - there was too little memory to defer any"
	}

	function complain(text) {
		print ENVIRON["NAME"] ": " text >"/dev/stderr"
	}

	# Either message of a node will do, and a second of one kind starts a new boot.
	function add_node(node, seen) {
		if (seen || reached_init)
			end_boot()
		if (!(node in ms) && !(node in us))
			order[++nodes] = node
	}

	# A row has the oldest format that can hold it.
	function put(benchmark, subject, time) {
		printf "%d,%s,%s,%s,%s,%s,%.3f,\n",
		       threads ~ /^off/ ? 3 : benchmark == "memory-init" ? 2 : 1,
		       benchmark, subject, kernel, threads, run, time
	}

	function end_boot(   i, node) {
		boots++
		if (nodes) {
			threads = label != "" ? label : setting()
			# What tells this boot from others, in any copy of its log.
			node = order[1]
			run = node in us ? us[node] "-" ms[node] : first_stamp
			if (run == "")
				run = substr(ENVIRON["NONCE"], 1, 8) "-" boots
			for (i = 1; i <= nodes; i++) {
				node = order[i]
				put("deferred-init", "node " node,
				    node in us ? us[node] / 1e3 : ms[node])
			}
			for (i = 1; i <= phases; i++)
				put("memory-init", phase[i], phase_us[i] / 1e3)
			if (init_stamp != "")
				put("boot", "", init_stamp * 1e3)
			else
				untimed++
			if (kernel == "" || worked && cmdline == "")
				headless++
			found++
		} else if (kernel != "") {
			complain("boot " boots " has no deferred init lines: " causes())
			explained = 1
		} else {
			boots--
		}
		kernel = cmdline = refused = first_stamp = init_stamp = ""
		off = switch_logged = clamp = 0
		nodes = phases = worked = reached_init = ran_init = 0
		split("", ms)
		split("", us)
	}

	# Two consoles on one port print everything twice.
	$0 == previous && /[0-9][.,:][0-9]/ { next }
	{
		previous = $0
		stamp = timestamp($2)
		words = split($3, word, " ")
	}
	# These come before deferred init.
	$1 == "version" || $1 ~ /^(cmdline|switch|refused)$/ && nodes { end_boot() }
	$1 == "version" { kernel = $3 }
	# The kernel prints a long one in parts, all but the last with a backslash.
	$1 == "cmdline" { cmdline = (sub(/\\$/, "", cmdline) ? cmdline : "") " " $3 }
	$1 == "switch" { off = $3 + 0 }
	$1 == "refused" { refuse($3) }
	$1 == "switch" || $1 == "refused" && $3 ~ /^mm_parallel/ { switch_logged = 1 }
	# A node says this before its time, so it may be the first sign of another boot.
	$1 == "clamped" {
		if (reached_init || word[1] in ms || word[1] in us)
			end_boot()
		clamp = word[2] + 0
	}
	$1 == "ms" {
		add_node(word[1], word[1] in ms || word[1] in us)
		ms[word[1]] = word[words] + 0
		if (nodes == 1 && stamp != "")
			first_stamp = sprintf("%.0f-%d", stamp * 1e6, word[words])
		# One thread needs more than 5 ns for a page, and a tick is 10 ms at most.
		if (words == 3 && word[2] + 0 > (word[3] + 10) * 2e5)
			stalled = word[2] " pages in " word[3] + 0 " ms"
	}
	$1 == "us" {
		add_node(word[1], word[1] in us)
		us[word[1]] = word[4]
		if (word[3] + 0 > worked)
			worked = word[3] + 0
	}
	$1 == "phases" && nodes && !reached_init {
		phases = (words - 1) / 2
		for (i = 1; i <= phases; i++) {
			phase[i] = word[2 * i]
			phase_us[i] = word[2 * i + 1]
		}
	}
	# Kernels before 4.19 end with this. It comes earlier than init, so it is not timed.
	$1 == "freed" { reached_init = 1 }
	$1 == "init" && !ran_init {
		reached_init = ran_init = 1
		init_stamp = stamp
	}
	END {
		end_boot()
		if (!found && !explained)
			complain("no deferred init lines: " causes())
		if (headless)
			complain(headless " of its boots lack their start, so nodes may be " \
				 "missing, and a boot may be in the row of another thread count")
		if (untimed)
			complain(untimed " of its boots have no boot time, which needs the " \
				 "line \"Run ... as init process\" with the kernel\047s " \
				 "timestamp. Kernels before 4.19 do not print it")
		if (stalled)
			complain(stalled " is too fast to be true. Kernels from 4.17 to 5.7 can " \
				 "stop the clock that they time deferred init with")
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
			if (i == 1 && value !~ /^[123]$/)
				refuse("format \"" value "\" is unknown; this script reads 1 to 3")
			if (name[i] ~ /ms$/)
				sub(/,/, ".", value)
			if (name[i] == "threads" && value !~ /^([0-9]+|stock|off(\/[0-9]+)?)$/ ||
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
	[[ $(grep -aoE '^(version|cmdline)' -- "$1") == cmdline*version ]]
}

# Print a file without what consoles add (NULs, carriage returns and colours) and what mail
# adds (quoted-printable, no-break spaces and quoting).
plain_text() {
	gzip -dcf -- "$1" | tr -d '\0' | sed 's/\r$//' | tr '\r' '\n' |
		sed -e '/^Content-Transfer-Encoding: *quoted-printable/I,$ {' \
			-e ':a; /=$/ { N; s/=\n//; ba }' \
			-e 's/=20\|=09\|=C2=A0/ /g; s/=3D/=/g }' |
		sed -e 's/\x1b\[[0-9;?]*[A-Za-z]//g; s/\xc2\xa0/ /g' \
			-e 's/^\( *>\)\+ \?//; /^$/d'
}

# Print the rows in these logs and CSV files. A run that is there twice counts once.
rows() {
	local file nonce reader

	for file; do
		[[ $file == - || (-r $file && ! -d $file) ]] || die "cannot read $file"
		plain_text "$file" >"$work/input"
		if has_header "$work/input"; then
			csv_rows "$file" <"$work/input"
		else
			nonce=$(sha256sum <"$work/input")
			messages "$file" <"$work/input" >"$work/messages"
			is_reversed "$work/messages" && reader='tac' || reader='cat'
			# Most rotated logs hold no boot, and that must not hide the others.
			$reader "$work/messages" | NONCE=$nonce log_rows "$file" || true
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

# From rows, print subject,threads,rank,run,ms,comparable in the order of the table.
# The boot is comparable only if its first thread count is that of deferred init.
samples() {
	awk -F, -v OFS=, -v me="$me" "$RANK"'
	NR == 1 || $2 == "memory-init" { next }
	# A file of format 1 or 2 has a boot with mm_parallel=off under its thread count.
	$2 == "deferred-init" && $6 ~ /-/ && !met[$5, $6]++ {
		twin = $5 ~ /^off/ ? substr($5, 5) + 0 : $5 + 0 ? "off/" $5 : "off"
		if ($5 != "stock" && (twin, $6) in met)
			print me ": run " $6 " is in the rows " twin " and " $5 "; delete its " \
			      "lines without \"off\" from the CSV file" >"/dev/stderr"
	}
	$2 != "boot" && $4 != "" {
		row = ($2 == "teardown" ? $3 : $2) ", threads " $5
		if (row in kernel && kernel[row] != $4 && !said[row]++)
			print me ": " row ", mixes the kernels " kernel[row] " and " $4 \
			      >"/dev/stderr"
		kernel[row] = $4
	}
	{
		part = $2 == "teardown" ? 3 : $2 == "boot" ? 2 : 1
		subject = part == 3 ? $3 : part == 2 ? "boot up to init" : "deferred init"
		rank = rank_of($5) + 0
		if (!(part in lowest) || rank < lowest[part])
			lowest[part] = rank
		key = part OFS subject OFS $5 OFS rank OFS $6
		# Deferred init takes as long as its slowest node.
		if (!(key in time) || $7 + 0 > time[key])
			time[key] = $7 + 0
	}
	END {
		for (key in time)
			printf "%s,%.6f,%d\n", key, time[key], key !~ /^2/ || lowest[2] == lowest[1]
	}' | sort -t, -k1,2 -k4,4g -k6,6g | cut -d, -f2-
}

# statistics mean|median [paired]
#
# From rows, print subject,threads,runs,time,deviation,speed-up,low,high. The speed-up
# is the ratio of geometric means over the subject's first thread count. Its 95%
# interval is from the logs of the times: Student's if runs of one name are paired,
# and otherwise Welch's.
statistics() {
	samples | awk -F, -v centre="$1" -v paired="${2-}" '
	# Set "mean" and "variance" from x[1] to x[n].
	function moments(x,   i) {
		mean = variance = 0
		for (i = 1; i <= n; i++)
			mean += x[i] / n
		for (i = 1; i <= n && n > 1; i++)
			variance += (x[i] - mean) ^ 2 / (n - 1)
	}

	# With t = sqrt(df) * tan(a), the density of a is in proportion to cos(a) ^ (df - 1).
	function t95(df,   steps, step, area, i, a) {
		steps = 10000
		step = atan2(1, 0) / steps
		for (i = 1; i <= steps; i++)
			area[i] = area[i - 1] + cos((i - 0.5) * step) ^ (df - 1)
		for (i = 1; area[i] < 0.95 * area[steps]; i++)
			continue
		a = (i - (area[i] - 0.95 * area[steps]) / (area[i] - area[i - 1])) * step
		return sqrt(df) * sin(a) / cos(a)
	}

	function speed_up(   is_base, i, logs, error, df, gain, margin) {
		is_base = subject != base_subject
		if (is_base) {
			base_subject = subject
			base_n = 0
		}
		if (!comparable || !value[1] || !(is_base || base_n))
			return ",,"
		for (i = 1; i <= n; i++) {
			logs[i] = log(value[i])
			if (is_base)
				base_log[run[i]] = logs[i]
			if (paired)
				logs[i] -= base_log[run[i]]
		}
		moments(logs)
		error = variance / n
		if (is_base) {
			base_n = n
			base_mean = mean
			base_error = error
			return "1,,"
		}
		gain = base_mean - mean
		if (n < 2 || base_n < 2)
			return exp(gain) ",,"
		if (error += base_error) {
			df = (variance / n) ^ 2 / (n - 1) + base_error ^ 2 / (base_n - 1)
			margin = t95(error ^ 2 / df) * sqrt(error)
		}
		return exp(gain) "," exp(gain - margin) "," exp(gain + margin)
	}

	function finish(   median) {
		moments(value)
		median = (value[int((n + 1) / 2)] + value[int(n / 2) + 1]) / 2
		printf "%s,%s,%d,%.1f,%s,", subject, threads, n, centre == "mean" ? mean : median,
		       (n > 1 ? sprintf("%.1f", sqrt(variance)) : "-")
		print speed_up()
		n = 0
	}

	n && ($1 != subject || $2 != threads) { finish() }
	{ subject = $1; threads = $2; run[++n] = $4; value[n] = $5 + 0; comparable = $6 }
	END { if (n) finish() }'
}

# Lay out what statistics prints.
table() {
	awk -F, -v layout='%8s %10s %10s %14s %13s %5s\n' '
	$1 != subject {
		print (NR > 1 ? "\n" : "") (subject = $1)
		printf layout, "threads", "ms", "deviation", "speed-up", "95% interval", "runs"
	}
	{
		ratio = $6 == "" ? "-" : sprintf("%.2fx", $6)
		if ($7 != "" && $7 <= 1 && $8 >= 1)
			ratio = "no difference"
		printf layout, $2, $4, $5, ratio, $7 == "" ? "-" : sprintf("%.2f-%.2f", $7, $8), $3
	}'
}

# From rows, print the mean of each phase, with a column for each thread count.
phases() {
	awk -F, "$RANK"' $2 == "memory-init" { print rank_of($5) "," $0 }' | sort -s -t, -k1,1g |
		awk -F, '
	!($6 in runs) { column[++columns] = $6; runs[$6] = 0 }
	!($4 in named) { named[row[++rows] = $4] }
	!seen[$6, $7]++ { runs[$6]++ }
	{ sum[$4, $6] += $8; sum["all", $6] += $8 }
	END {
		if (!rows)
			exit
		row[++rows] = "all"
		printf "%8s", "threads"
		for (j = 1; j <= columns; j++)
			printf " %10s", column[j] ? column[j] : "auto"
		for (i = 1; i <= rows; i++) {
			printf "\n%8s", row[i]
			for (j = 1; j <= columns; j++)
				printf " %10.1f", sum[row[i], column[j]] / runs[column[j]]
		}
		print ""
	}'
}

phase_table() {
	phases | sed '1i \\nmemory init, mean ms of each phase'
}

# Read the files into $work/results.
load() {
	(($#)) || die "name at least one file; see --help"
	{ echo "$HEADER" && rows "$@"; } >"$work/results"
	(($(wc -l <"$work/results") > 1)) || die "there are no results in $*"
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
	save
	[[ -z $csv ]] || load "$csv"
	statistics mean <"$work/results" | table
	phase_table <"$work/results"
}

plot() {
	[[ $output =~ \.(svg|png)$ ]] || die "--output must name a .svg or a .png file"
	local terminal=${BASH_REMATCH[1]/png/pngcairo} panels=1 heading i
	local bars="'phases' using 2:key(1) title columnheader(2)"

	need gnuplot
	load "$@"
	statistics median <"$work/results" >"$work/figures"

	# A step along x doubles the threads, and the automatic setting follows the last.
	awk -F, -v axis="$work/axis" '
	# Boots with mm_parallel=off have a curve of their own.
	{
		off = $2 ~ /^off/
		count = (off ? substr($2, 5) : $2) + 0
		curve = $1 (off ? " when off" : "")
	}
	NR == FNR {
		for (; $6 != "" && count > int(2 ^ auto / 2); auto++)
			tics = tics sprintf("\"%d\" %d, ", 2 ^ auto, auto)
		next
	}
	!($1 in base) {
		base[$1] = count ? count " thread" (count > 1 ? "s" : "") : "auto"
		if ($2 == "stock" || $2 == "off") {
			base[$1] = off ? "mm_parallel=off" : $2
			next
		}
		if (off)
			base[$1] = base[$1] " when off"
	}
	$6 == "" { next }
	curve != last { printf "%s\"%s, over %s\"\n", curves++ ? "\n\n" : "", curve, base[$1] }
	# An empty line keeps the automatic setting off the curve.
	curve == last && !(count && last_count) { print "" }
	!count { has_auto = 1 }
	{
		print count ? log(count) / log(2) : auto + 0, $6
		last = curve
		last_count = count
	}
	END {
		printf "curves = %d; set xtics (%s\"auto\" %d); set xrange [-0.3:%d.3]\n",
		       curves, tics, auto, auto - !has_auto >axis
	}' "$work/figures" "$work/figures" >"$work/points"
	[[ -s $work/points ]] || die "no result has both a thread count and a speed-up"

	phases <"$work/results" | sed '$d' >"$work/phases"
	! read -ra heading <"$work/phases" || panels=2
	for ((i = 3; i <= ${#heading[@]}; i++)); do
		bars+=", '' using $i title columnheader($i)"
	done

	(cd "$work" && gnuplot) >"$work/picture" <<EOF
set terminal $terminal size 640,$((360 * panels)) background 'white' noenhanced
set multiplot layout $panels,1
load 'axis'
set xlabel 'threads'; set ylabel 'speed-up'; set yrange [0:]; set offsets 0, 0, 0.3, 0
set key above Left reverse; set grid
plot 1 notitle linecolor 'gray40' dashtype 2, for [i=1:curves] 'points' index i - 1 \
	using 1:2 with linespoints linecolor i linewidth 2 pointtype 7 title columnheader(1)
if ($panels > 1) {
	set xtics autofreq; set xrange [-0.7:${#heading[@]} - 1.3]; set ylabel 'memory init, ms'
	set style data histograms; set style histogram columnstacked; set boxwidth 0.6
	set style fill solid border -1; set key outside right top vertical; unset offsets
	plot $bars
}
unset multiplot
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
	local count runs next='' fewest left=0 hint=''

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
	[[ $(tail -n 1 "$work/results" | cut -d, -f5) != off* ]] || hint=", without mm_parallel=off"

	# Take the values in turn, so that any drift affects them alike.
	load "$csv"
	statistics mean <"$work/results" >"$work/figures"
	fewest=$repeats
	for count in "${counts[@]}"; do
		runs=$(sed -n "s/^deferred init,$count,\([0-9]*\),.*/\1/p" "$work/figures")
		((${runs:=0} >= repeats)) || left=$((left + repeats - runs))
		((runs >= fewest)) || fewest=$runs next=$count
	done

	table <"$work/figures"
	phase_table <"$work/results"
	if ((left)); then
		[[ $next != off ]] || hint=", without deferred_init_threads="
		echo "Saved in $csv. Boots to go: $left. Boot next with $(parameter "$next")$hint"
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
	local log hint=''

	log=$(mktemp --suffix=.log)
	cp "$work/log" "$log"
	! grep -q 'int3: 0000' "$log" ||
		hint=". It oopsed on int3, as QEMU can make an emulated guest do"
	die "the guest $1$hint; its log is $log"
}

# boot IMAGE PARAMETERS [THREADS]
#
# Boot an image and print its rows, as log_rows does.
boot() {
	timeout --foreground 600 qemu-system-x86_64 -nodefaults -display none -no-reboot \
		"${machine[@]}" -serial stdio -kernel "$1" -initrd "$work/initramfs" \
		-append "console=ttyS0 quiet panic=-1 printk.time=1 $2 $append" \
		</dev/null >"$work/log" 2>&1 || fail_boot "hung, or QEMU failed"

	! grep -qE 'WARNING:|BUG:|Oops|int3: 0000|Kernel panic' "$work/log" ||
		fail_boot "warned or panicked"
	grep -qE 'as init process|Freeing unused kernel' "$work/log" ||
		fail_boot "did not reach init"
	plain_text "$work/log" | messages "$1" | log_rows "$1" "${3-}" ||
		fail_boot "deferred no pages"
}

guests() {
	local image round turn name names row
	local -A source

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

	echo "$HEADER" | tee "$work/results" >"$work/rounds"
	save
	names=(${baseline:+stock control} "${counts[@]}")
	for ((round = 0; round < repeats; round++)); do
		echo "round $((round + 1)) of $repeats" >&2
		# Each round starts one further on, so that no row always boots first.
		for turn in "${!names[@]}"; do
			name=${names[(round + turn) % ${#names[@]}]}
			case $name in
			stock | control) boot "$baseline" '' "$name" ;;
			*) boot "$1" "$(parameter "$name")" ;;
			esac >"$work/boot"
			row=$(sed -n 1p "$work/boot" | cut -d, -f5)
			[[ ${source[$row]:=$name} == "$name" ]] ||
				die "${source[$row]} and $name both ran as \"$row\": --append" \
					"overrides --threads, or the kernel lacks the setting"
			# The table pairs runs by round. The CSV format has no place for a control.
			awk -F, -v OFS=, -v name="$name" -v round="$round" -v to="$work/results" '
			name != "control" { print >>to }
			{ $6 = round; print }' "$work/boot" >>"$work/rounds"
		done
		save
	done

	statistics median paired <"$work/rounds" | table
	phase_table <"$work/results"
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
