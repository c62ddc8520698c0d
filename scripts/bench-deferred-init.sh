#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Time deferred struct page init, and the whole boot, over thread counts.

set -eu -o pipefail
export LC_ALL=C

usage() {
	cat <<EOF
Usage: ${0##*/} [OPTION]... BZIMAGE

Boots BZIMAGE in QEMU with each deferred_init_threads= value in turn, and prints
the median time and standard deviation of deferred init (its slowest node) and
of the boot up to init, with the speed-up over the first row.

  --threads LIST    thread counts; 0 is automatic (default: "1 2")
  --repeats N       boots with each (default: 10)
  --cpus N          CPUs (default: 2)
  --memory GIB      memory on the node that has the CPUs (default: 16)
  --cpuless GIB     memory on a second node, without CPUs (default: none)
  --baseline IMAGE  another kernel, such as a stock one, as the first row
  --append TEXT     more kernel parameters
  --accel NAME      tcg or kvm (default: tcg)
  --prealloc        have the host back all memory first, so that its page faults
                    are not in the times; the host must have that much free

Needs qemu-system-x86_64, cpio and a static busybox.
EOF
}

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# number OPTION VALUE MIN MAX
number() {
	if ! [[ $2 =~ ^[0-9]{1,9}$ ]] || ((10#$2 < $3 || 10#$2 > $4)); then
		die "$1: '$2' is not a whole number from $3 to $4"
	fi
	echo $((10#$2))
}

threads="1 2" repeats=10 cpus=2 memory=16 cpuless=0 baseline='' append='' accel=tcg
backing=reserve=off

args=$(getopt -n "${0##*/}" -o h \
	-l help,prealloc,threads:,repeats:,cpus:,memory:,cpuless:,baseline:,append:,accel: \
	-- "$@")
eval set -- "$args"
while [[ $1 != -- ]]; do
	case $1 in
	-h | --help) usage; exit ;;
	--prealloc) backing=prealloc=on,prealloc-threads=$(nproc); shift; continue ;;
	--threads) threads=$2 ;;
	--repeats) repeats=$(number "$1" "$2" 1 1000) ;;
	--cpus) cpus=$(number "$1" "$2" 1 255) ;;
	--memory) memory=$(number "$1" "$2" 1 65536) ;;
	--cpuless) cpuless=$(number "$1" "$2" 0 65536) ;;
	--baseline) baseline=$2 ;;
	--append) append=$2 ;;
	--accel) accel=$2 ;;
	esac
	shift 2
done
(($# == 2)) || die "name one kernel image; see --help"
kernel=$2

rows=(${baseline:+baseline})
read -ra counts <<<"${threads//[,$'\r\n']/ }"
((${#counts[@]})) || die "--threads: the list is empty"
for count in "${counts[@]}"; do
	count=$(number --threads "$count" 0 65536)
	[[ " ${rows[*]} " == *" $count "* ]] || rows+=("$count")
done

for image in "$kernel" ${baseline:+"$baseline"}; do
	[[ -f $image && -r $image ]] || die "cannot read the kernel image $image"
done
for tool in qemu-system-x86_64 cpio busybox; do
	command -v "$tool" >/dev/null || die "$tool is not installed"
done

case $accel in
tcg) machine=(-accel "tcg,thread=multi" -cpu qemu64) ;;
kvm) machine=(-accel kvm -cpu host) ;;
*) die "--accel: '$accel' is neither tcg nor kvm" ;;
esac
machine+=(-smp "$cpus" -m "$((memory + cpuless))G"
	-object "memory-backend-ram,id=near,size=${memory}G,$backing"
	-numa "node,memdev=near,cpus=0-$((cpus - 1))")
if ((cpuless)); then
	machine+=(-object "memory-backend-ram,id=far,size=${cpuless}G,$backing"
		-numa "node,memdev=far")
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The console is slow, so the kernel boots quietly and init prints the log.
cp "$(command -v busybox)" "$work/busybox"
printf '#!/busybox sh\n/busybox dmesg\n/busybox poweroff -f\n' >"$work/init"
chmod +x "$work/init"
(cd "$work" && printf 'busybox\ninit\n' | cpio --quiet -o -H newc >initramfs)

fail_boot() {
	local log

	log=$(mktemp --suffix=.log)
	cp "$work/log" "$log"
	die "the guest $1; its log is $log"
}

# Print the milliseconds of deferred init and of the boot, for one row.
boot() {
	local image=$kernel parameter=deferred_init_threads=$1

	[[ $1 != baseline ]] || image=$baseline parameter=''
	timeout --foreground 600 qemu-system-x86_64 -nodefaults -display none -no-reboot \
		"${machine[@]}" -serial stdio -kernel "$image" -initrd "$work/initramfs" \
		-append "console=ttyS0 quiet panic=-1 printk.time=1 $parameter $append" \
		</dev/null >"$work/log" 2>&1 || fail_boot "hung, or QEMU failed"

	! grep -qE 'WARNING:|BUG:|Kernel panic' "$work/log" || fail_boot "warned or panicked"
	grep -q 'Run /init' "$work/log" || fail_boot "did not reach init"
	grep -q 'deferred pages initialised' "$work/log" ||
		fail_boot "deferred no pages: it needs CONFIG_DEFERRED_STRUCT_PAGE_INIT"

	awk '/deferred pages initialised in/ && $NF + 0 > init { init = $NF + 0 }
	     /Run \/init/ { sub(/^\[ */, ""); boot = $1 * 1000 }
	     END { print init + 0, boot }' "$work/log"
}

# Print the median and the standard deviation of one column of a row's results.
summarise() {
	cut -d ' ' -f "$2" "$work/row-$1" | sort -g | awk '
		{ value[NR] = $1; sum += $1 }
		END {
			for (i = 1; i <= NR; i++)
				squares += (value[i] - sum / NR) ^ 2
			printf "%f %f ", (value[int((NR + 1) / 2)] + value[int(NR / 2) + 1]) / 2,
			       (NR > 1 ? sqrt(squares / (NR - 1)) : 0)
		}'
}

for ((repeat = 1; repeat <= repeats; repeat++)); do
	echo "round $repeat of $repeats" >&2
	for row in "${rows[@]}"; do
		boot "$row" >>"$work/row-$row"
	done
done

for row in "${rows[@]}"; do
	echo "$row $(summarise "$row" 1) $(summarise "$row" 2)"
done | awk '
	function ratio(a, b) { return b ? sprintf("%.2fx", a / b) : "-" }
	NR == 1 {
		init = $2; boot = $4
		printf "%8s %9s %10s %9s %9s %10s %9s\n", "threads", "init ms", "deviation",
		       "speed-up", "boot ms", "deviation", "speed-up"
	}
	{
		printf "%8s %9.0f %10.1f %9s %9.0f %10.1f %9s\n", $1, $2, $3, ratio(init, $2),
		       $4, $5, ratio(boot, $4)
	}'
[[ $accel != tcg ]] || echo "These times come from emulation."
