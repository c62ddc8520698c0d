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

# Every definition of a function, from the line that names it. With a third argument,
# without comments and white space. A string or a character can look like a comment.
definition() {
	[ ! -f "$1" ] || awk -v name="$2" -v bare="${3:-}" \
		-v token='"([^"\\\\]|\\\\.)*"|\047([^\047\\\\]|\\\\.)*\047|/[*/]' '
	function code_of(rest,    code, found) {
		while (match(rest, token)) {
			found = substr(rest, RSTART, RLENGTH)
			code = code substr(rest, 1, RSTART - 1)
			rest = substr(rest, RSTART + RLENGTH)
			if (found == "/*")
				rest = substr(rest, index(rest, "*/") + 2)
			else if (found == "//")
				rest = substr(rest, index(rest, "\n"))
			else
				code = code found
		}
		code = code rest
		gsub(/[ \t\r\n]/, "", code)
		return code
	}
	index($0, name) && $0 ~ "^([a-zA-Z_].*[ *])?" name "\\(" { named = 1; text = "" }
	!named { next }
	{ text = text $0 "\n" }
	/^\{/ { body = 1 }
	!body && /;/ { named = 0 }
	body && /^\}/ { printf "%s", bare ? code_of(text) : text; named = body = 0 }' <"$1"
}

# Sets $hash. That of no text at all starts with da39.
hash_of() {
	hash=$(definition "$1" "$2" bare | sha1sum)
	hash=${hash%"${hash#????????????}"}
	[ "$hash" != da39a3ee5e6b ] || hash=gone
}

case $#:${1:-} in
3:--show)
	definition "$2" "$3"
	exit
	;;
2:--hashes)
	while read -r option file function hashes; do
		hash_of "$2/$file" "$function"
		echo "$option $file $function $hash"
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

	hash_of "$1/$file" "$function"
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
