# shellcheck shell=dash
# Runs in the guest, with SEED, DURATION, QUOTAS, KSM, swap and a disk: workers, and trouble for them.

cgroups=/sys/fs/cgroup
debug=/sys/kernel/debug
thp=/sys/kernel/mm/transparent_hugepage

# A stalled emulator overruns a shorter one for quotas. The scheduler then prints
# under its own lock, and lockdep reports that.
period=100000

echo 512 >$debug/unmap_min_pages
echo 640 >$debug/populate_min_pages
echo 512 >$debug/fork_min_pages
mkdir /disk
mount -t ext4 /dev/zram1 /disk
echo 64 >/proc/sys/vm/nr_overcommit_hugepages
if [ -d $thp ]; then
	echo 500 >$thp/khugepaged/scan_sleep_millisecs
	echo advise >$thp/shmem_enabled
	echo madvise >$thp/hugepages-64kB/enabled
	echo advise >$thp/hugepages-16kB/shmem_enabled
fi

# Only processes that volunteer are killed.
echo -1000 >/proc/self/oom_score_adj
echo 0 >/proc/sys/vm/oom_dump_tasks
echo '+memory +cpu +cpuset' >$cgroups/cgroup.subtree_control
mkdir $cgroups/tight $cgroups/work
echo 3M >$cgroups/tight/memory.max
echo 0 >$cgroups/tight/memory.swap.max
echo +memory >$cgroups/work/cgroup.subtree_control
mkdir $cgroups/work/0 $cgroups/cached $cgroups/hogs
echo 32M >$cgroups/cached/memory.high

# As libvirt lays them out.
mkdir -p $cgroups/vm/emulator $cgroups/vm/vcpus
echo threaded | tee $cgroups/vm/*/cgroup.type >/dev/null
echo '+cpu +cpuset' >$cgroups/vm/cgroup.subtree_control
echo 0 >$cgroups/vm/emulator/cpuset.cpus

# The first and the last quota patch the scheduler's text, and QEMU can be left running the int3.
mkdir $cgroups/empty
! $QUOTAS || echo 200000 >$cgroups/empty/cpu.max

# Only allocations that may not sleep fail, which is what the series makes.
for kind in failslab fail_page_alloc; do
	echo 0 >$debug/$kind/verbose
	echo -1 >$debug/$kind/times
done
echo 0 >$debug/fail_page_alloc/min-order

# The movable blocks that can go offline now. The others hold boot-time data.
movable=
for block in /sys/devices/system/memory/memory*; do
	read -r zone _ <"$block/valid_zones"
	if [ "$zone" = Movable ] && echo offline 2>/dev/null >"$block/state"; then
		echo online_movable >"$block/state"
		movable="$movable $block"
	fi
done
[ -n "$movable" ] || { echo "no movable memory can go offline"; exit 1; }

# They are on this node.
echo 1 >$cgroups/work/cpuset.mems

echo 2 >/proc/sys/kernel/padata_max_helpers
worker crowd

pids=
for worker in 1 2 3; do
	(
		echo 0 >$cgroups/work/0/cgroup.procs
		exec worker $((SEED * 4 + worker)) "$DURATION"
	) &
	pids="$pids $!"
done

# Set $pick to one of the arguments.
dice=$SEED
pick() {
	dice=$(((dice * 1103515245 + 12345) % 2147483648))
	shift $((dice / 65536 % $#))
	pick=$1
}

# Write one of the other arguments to the file in the first.
set_to_any() {
	local file="$1"

	shift
	pick "$@"
	echo "$pick" >"$file"
}

# The same for a switch of ours. The first value turns it on.
flipped=
flip() {
	flipped="$flipped $1=$2"
	set_to_any "$@"
}

# A slow guest makes little trouble, and what it has turned off could stay so for most of its time.
turn_all_on() {
	local switch

	for switch in $flipped; do
		echo "${switch#*=}" >"${switch%=*}" || return
	done
	flipped=
}

generation=0
replace_cgroup() {
	local old=$cgroups/work/$generation

	generation=$((generation + 1))
	mkdir $cgroups/work/$generation
	until rmdir "$old"; do
		# A process that has just gone is listed as 0, which would move this shell.
		grep -vx 0 "$old/cgroup.procs" | while read -r pid; do
			echo "$pid" >$cgroups/work/$generation/cgroup.procs
		done
	done
}

cycle() {
	echo "$2" >"$1"
	sleep 0.2
	echo "$3" >"$1"
}

enable_pmem_again() {
	echo namespace0.0 >/sys/bus/nd/drivers/nd_pmem/unbind
	echo namespace0.0 >/sys/bus/nd/drivers/nd_pmem/bind
}

# Starve whatever runs on a CPU, for a moment.
hog() {
	set_to_any $cgroups/hogs/cpu.weight 100 10000
	pick 1 2 4 8
	(
		echo 0 >$cgroups/hogs/cgroup.procs
		exec timeout 1 taskset "$pick" sh -c 'while :; do :; done'
	) &
}

trouble() {
	pick 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25
	# shellcheck disable=SC2086 # The list of memory blocks is meant to be split.
	case $pick in
	1) echo 1 >/proc/sys/vm/compact_memory ;;
	2) echo 4M >$cgroups/work/memory.reclaim ;;
	3) pick 1 2 3 && cycle "/sys/devices/system/cpu/cpu$pick/online" 0 1 ;;
	4) pick $movable && cycle "$pick/state" offline online_movable ;;
	5) cycle $cgroups/work/cgroup.freeze 1 0 ;;
	6) flip /proc/sys/vm/unmap_threads 0 0 0 1 2 4 ;;
	7) flip /proc/sys/kernel/padata_max_helpers 4 4 4 0 1 ;;
	8) set_to_any $cgroups/work/cpuset.cpus 0-3 0-3 0,2 0-1 ;;
	9) set_to_any $cgroups/work/cpuset.mems 1 1 0-1 0 ;;
	10) $QUOTAS && set_to_any $cgroups/work/cpu.max max max "200000 $period" ;;
	11) set_to_any $debug/failslab/probability 0 0 10 ;;
	12) set_to_any $debug/fail_page_alloc/probability 0 0 10 ;;
	13) set_to_any /sys/kernel/mm/lru_gen/enabled y y n ;;
	14) replace_cgroup ;;
	15) set_to_any /proc/sys/vm/nr_hugepages 0 8 24 ;;
	16) flip /proc/sys/vm/populate_threads 0 0 0 1 2 ;;
	17) enable_pmem_again ;;
	18) flip /proc/sys/vm/batch_pages 1 1 1 0 ;;
	19) pick 16 64 256 && set_to_any "$thp/hugepages-${pick}kB/enabled" always madvise never ;;
	20) pick 16 64 256 && set_to_any "$thp/hugepages-${pick}kB/shmem_enabled" always never ;;
	21 | 22) hog ;;
	23) $QUOTAS && set_to_any $cgroups/vm/cpu.max max "200000 $period" "120000 $period" ;;
	24) flip /proc/sys/vm/fork_threads 0 0 0 1 2 ;;
	25) pick fault_ahead reuse_around && flip "/proc/sys/vm/$pick" 1 1 1 0 ;;
	esac
}

turns=0
end=$(($(date +%s) + DURATION))
replace_cgroup 2>/dev/null || true
while [ "$(date +%s)" -lt $end ]; do
	# Any of it may be refused, for instance while allocations fail.
	trouble 2>/dev/null || true
	sleep 0.3
	turns=$((turns + 1))
	[ $((turns % 16)) != 0 ] || turn_all_on 2>/dev/null || true
done
for pid in $pids; do
	wait "$pid"
done

echo 0 >$debug/failslab/probability
echo 0 >$debug/fail_page_alloc/probability
echo 2 >/sys/kernel/mm/ksm/run
echo 0 >/proc/sys/vm/nr_hugepages
swapoff /dev/zram0
umount /disk
(cd /sys/kernel/padata && grep . rescues late_helpers)
echo "cgroups_replaced $generation"
grep -E '^(unmap_|populate_|fork_|batch_|cow_ksm|pswpout|pgmigrate_s|oom_kill|pgalloc_movable)' \
	/proc/vmstat

# The workers' pages came from these blocks. One that is lost or still has a
# reference keeps its block online.
for block in $movable; do
	[ "$(cat "$block/state")" = offline ] || timeout 60 sh -c "echo offline >$block/state"
done
echo "no page was lost"
