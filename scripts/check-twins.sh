#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# A twin is a faster way to do what an upstream function does. When that function
# is fixed, the twin is not. Fail if a function in check-twins.txt has changed and
# its twin is enabled in the config file, which may be - for standard input.

set -eu

usage() {
	cat >&2 <<-END
	Usage: ${0##*/} SOURCE_TREE CONFIG_FILE [TABLE]
	       ${0##*/} --hashes SOURCE_TREE <TABLE
	       ${0##*/} --show FILE FUNCTION
	END
	exit 2
}

# Every definition of a function, from the line that names it.
definition() {
	[ ! -f "$1" ] || awk -v name="$2" '
	index($0, name) && $0 ~ "^([a-zA-Z_].*[ *])?" name "\\(" { named = 1; text = "" }
	named { text = text $0 "\n" }
	named && /^\{/ { body = 1 }
	named && !body && /;/ { named = 0 }
	body && /^\}/ { printf "%s", text; named = body = 0 }' <"$1"
}

# A string or a character constant can hold what looks like a comment.
without_comments() {
	awk -v token='"([^"\\\\]|\\\\.)*"|\047([^\047\\\\]|\\\\.)*\047|/[*/]' '
	{ rest = rest $0 "\n" }
	END {
		while (match(rest, token)) {
			found = substr(rest, RSTART, RLENGTH)
			printf "%s", substr(rest, 1, RSTART - 1)
			rest = substr(rest, RSTART + RLENGTH)
			if (found == "/*")
				rest = substr(rest, index(rest, "*/") + 2)
			else if (found == "//")
				rest = substr(rest, index(rest, "\n"))
			else
				printf "%s", found
		}
		printf "%s", rest
	}'
}

hash_of() {
	code=$(definition "$1" "$2" | without_comments | tr -d '[:space:]')
	if [ -n "$code" ]; then
		printf %s "$code" | sha1sum | cut -c 1-12
	else
		echo gone
	fi
}

case $#:${1:-} in
3:--show)
	definition "$2" "$3"
	exit
	;;
2:--hashes)
	while read -r option file function hashes; do
		echo "$option $file $function $(hash_of "$2/$file" "$function")"
	done
	exit
	;;
[23]:*) [ -f "$1/Makefile" ] || usage ;;
*) usage ;;
esac

enabled=$(sed -n 's/^CONFIG_\(.*\)=y$/ \1 /p' -- "$2")
status=0

while read -r option file function hashes || [ -n "$option" ]; do
	case $enabled in
	*" $option "*) ;;
	*) continue ;;
	esac

	hash=$(hash_of "$1/$file" "$function")
	case " $hashes " in
	*" $hash "*) continue ;;
	esac

	status=1
	[ "$hash" = gone ] && state="is gone" || state="has changed"
	cat >&2 <<-END
	error: $function() in $file $state, and CONFIG_$option has a twin of it
	error: to go on without that twin, turn it off: scripts/config -d $option
	END
done <"${3:-${0%.sh}.txt}"

[ $status = 0 ] ||
	echo "error: or run the series' 'make apply' again, which leaves such twins off" >&2
exit $status
