#!/bin/bash
# Runs in the guest, among Debian's files. Each argument names one of the functions at the
# end. They print "took MICROSECONDS WHAT" for each step, and fail if any data is wrong. Each
# runs in a cgroup of its own, whose peak is printed as "held KIB WHAT".
set -eu

export PATH=/usr/lib/postgresql/15/bin:/usr/lib/jvm/java-17-openjdk-amd64/bin:/usr/bin:/usr/sbin:/bin:/busybox
export PGDATA=/database PGHOST=/tmp PGUSER=postgres
cgroups=/sys/fs/cgroup

fail() {
	echo "$*"
	exit 1
}

start_clock() {
	started=${EPOCHREALTIME/./}
}

took() {
	echo "took $((${EPOCHREALTIME/./} - started)) $1"
}

# A check of a program's data is no part of its life.
begin_check() {
	born=$((born - ${EPOCHREALTIME/./}))
}

end_check() {
	born=$((born + ${EPOCHREALTIME/./}))
}

# Start a program as $pid. It reads from file descriptor 4, and await reads what it prints.
launch() {
	rm -f /tmp/in /tmp/out
	mkfifo /tmp/in /tmp/out
	start_clock
	"$@" >/tmp/out 2>&1 </tmp/in &
	pid=$!
	exec 3</tmp/out 4>/tmp/in
}

await() {
	local line said=

	while read -r line <&3; do
		[[ $line != *"$1"* ]] || return 0
		said+=$line$'\n'
	done
	fail "${said}The program ended before it said '$1'"
}

# Its memory is free when this returns.
kill_and_wait() {
	start_clock
	kill -KILL "$pid"
	wait "$pid" 2>/dev/null || true
}

ask_redis() {
	redis-cli -e -s /tmp/redis "$@"
}

start_redis() {
	launch redis-server --port 0 --unixsocket /tmp/redis --dir /tmp --save '' \
		--rdbcompression no --enable-debug-command yes
	await 'now ready to accept connections'
}

redis() {
	local digest

	start_redis
	start_clock
	ask_redis debug populate 65536 key 8000 >/dev/null
	took 'Redis, 512 MiB: fill'
	begin_check
	digest=$(ask_redis debug digest)
	end_check

	start_clock
	ask_redis bgsave >/dev/null
	await 'Background saving terminated with success'
	took 'Redis: BGSAVE'
	echo "took $(ask_redis info stats | sed -n 's/^latest_fork_usec:\([0-9]*\).*/\1/p')" \
		'Redis: its latest_fork_usec'

	kill_and_wait
	took 'Redis: kill'
	start_redis
	took 'Redis: restart and load'

	begin_check
	[[ $(ask_redis dbsize) == 65536 && $(ask_redis debug digest) == "$digest" ]] ||
		fail 'Redis has loaded other data than it had'
	end_check
	kill_and_wait
	rm /tmp/dump.rdb
}

as_postgres() {
	exec start-stop-daemon -S -c postgres -x "$(command -v "$1")" -p /none -- "${@:2}"
}

start_postgres() {
	launch as_postgres postgres -h '' -k /tmp -c shared_buffers=2GB -c autovacuum=off -c fsync=off
	await 'ready to accept connections'
}

stop_postgres() {
	start_clock
	kill -INT "$pid"
	wait "$pid"
}

sql() {
	psql -qAt -v ON_ERROR_STOP=1 -c "$1"
}

postgresql() {
	local stopping

	start_postgres
	pgbench -n -c 2 -t 100 >/dev/null
	start_clock
	sql "select pg_prewarm('ballast')" >/dev/null
	took 'PostgreSQL, 2 GiB of buffers: pg_prewarm'
	sql checkpoint

	stop_postgres
	took 'PostgreSQL: stop'
	stopping=$started
	start_postgres
	started=$stopping
	took 'PostgreSQL: stop and start again'

	[[ $(sql 'select count(*) = 200 and sum(delta) = all (
			select sum(abalance) from pgbench_accounts union
			select sum(tbalance) from pgbench_tellers union
			select sum(bbalance) from pgbench_branches) from pgbench_history') == t ]] ||
		fail "pgbench's balances do not add up"
	stop_postgres
}

jvm() {
	launch java -Xms3g -Xmx3g -XX:+AlwaysPreTouch -version
	await 'Server VM'
	took 'JVM, 3 GiB heap: start'
	start_clock
	wait "$pid"
	took 'JVM: exit'
}

# numpy asks for huge pages for a large array, so it also gets many small ones.
python() {
	LD_LIBRARY_PATH=$(echo /usr/lib/*/{blas,lapack} | tr ' ' :) python3.11 - <<-END
	import multiprocessing, numpy

	table = numpy.arange(1 << 25)
	rows = [numpy.full(1 << 17, i) for i in range(256)]
	words = [str(i) * 20 for i in range(1 << 19)]

	def total(i):
	    return int((rows[i] * 2).sum() + table[i << 17]) + len(words[i])

	for again in range(2):
	    with multiprocessing.Pool(2) as pool:
	        assert sum(pool.map(total, range(256))) == 3 * 32640 * 2**17 + 13160
	    for row in rows:
	        row += 0
	END
}

compile() {
	g++-12 -x c++ -o /tmp/match - <<-END
	#include <regex>
	int main() { return !std::regex_match("aab", std::regex("a+b")); }
	END
	/tmp/match
}

with_criu() {
	criu "$@" -D /tmp/image -o log --manage-cgroups=ignore || fail "$(tail -n 20 /tmp/image/log)"
}

# A lazy restore gives a process its private memory by UFFDIO_COPY, while it runs.
restore() {
	local daemon digest

	# CRIU tries a socket when it starts.
	ip link set lo up
	mkfifo /tmp/said
	mkdir /tmp/image
	setsid python3.11 - >/dev/null 2>&1 <<-END &
	import mmap, os, signal, zlib

	os.close(0)
	fd = os.memfd_create("shared")
	os.ftruncate(fd, 256 << 20)
	areas = mmap.mmap(-1, 512 << 20, mmap.MAP_PRIVATE), mmap.mmap(fd, 0)
	for area in areas:
	    for at in range(0, len(area), 4096):
	        area[at:at + 8] = (at + 1).to_bytes(8)

	signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
	while True:
	    with open("/tmp/said", "w") as said:
	        print([zlib.crc32(memoryview(area)[::512].tobytes()) for area in areas], file=said)
	    signal.sigwait([signal.SIGUSR1])
	END
	pid=$!
	digest=$(</tmp/said)

	start_clock
	with_criu dump -t "$pid"
	wait "$pid" 2>/dev/null || true
	took 'CRIU, 512 MiB and a memfd of 256: dump'

	start_clock
	with_criu lazy-pages &
	daemon=$!
	until [[ -S /tmp/image/lazy-pages.socket ]]; do sleep 0.01; done
	with_criu restore --lazy-pages --restore-detached
	wait "$daemon"
	took 'CRIU: lazy restore, until all is there'

	begin_check
	kill -USR1 "$pid"
	[[ $(</tmp/said) == "$digest" ]] || fail 'CRIU has restored other data than it dumped'
	end_check
	kill -KILL "$pid"
	rm -r /tmp/image /tmp/said
}

in_cgroup() {
	echo 0 >"$1/cgroup.procs"
	exec "${@:2}"
}

shared_kib() {
	awk '$1 == "Shmem:" { print $2 }' /proc/meminfo
}

# As under libvirt with <emulatorpin>: every thread but those of the vCPUs has one CPU.
qemu() {
	local domain=$cgroups/qemu/machine before name

	mkdir $domain $domain/{emulator,vcpu0,vcpu1}
	for name in emulator vcpu0 vcpu1; do
		echo threaded >$domain/$name/cgroup.type
	done
	echo '+cpu +cpuset' >$domain/cgroup.subtree_control
	echo 0 | tee $domain/{emulator,vcpu0}/cpuset.cpus >/dev/null
	echo 1 >$domain/vcpu1/cpuset.cpus

	before=$(shared_kib)
	launch in_cgroup $domain/emulator qemu-system-x86_64 -accel tcg,thread=multi -nodefaults \
		-display none -S -smp 2 -name debug-threads=on -qmp stdio -machine memory-backend=ram \
		-object memory-backend-memfd,id=ram,size=3G,prealloc=on
	echo '{"execute": "qmp_capabilities"} {"execute": "query-status"}' >&4
	await prelaunch
	took 'QEMU, 3 GiB memfd: start'

	for name in 0 1; do
		grep -l "^CPU $name/" /proc/$pid/task/*/comm | cut -d/ -f5 >$domain/vcpu$name/cgroup.threads
		grep -q . $domain/vcpu$name/cgroup.threads || fail "QEMU has no thread for vCPU $name"
	done
	(($(shared_kib) - before >= 3000 * 1024)) || fail 'QEMU has not taken its memory'

	kill_and_wait
	took 'QEMU: kill, until the memory is free'
	(($(shared_kib) - before < 16 * 1024)) || fail "QEMU's memory is not free"
}

prepare() {
	local file

	echo 'postgres:x:100:100::/:/bin/sh' >/etc/passwd
	echo 'postgres:x:100:' >/etc/group
	ln -sf bash /bin/sh
	mkdir $PGDATA
	chown postgres $PGDATA
	(as_postgres initdb --no-sync) >/dev/null

	start_postgres
	pgbench -iq 2>/dev/null
	sql 'create extension pg_prewarm; create table ballast ()'
	file=$PGDATA/$(sql "select pg_relation_filepath('ballast')")
	stop_postgres

	# Pages of zeroes are valid and empty. They fill the buffers as well as any.
	truncate -s 1G "$file"
	truncate -s 1000M "$file.1"
	chown postgres "$file.1"
}

/bin/busybox mkdir -p /busybox /tmp /dev/shm
/bin/busybox --install -s /busybox
mount -t tmpfs tmpfs /tmp
mount -t tmpfs tmpfs /dev/shm

echo '+cpu +cpuset +memory' >$cgroups/cgroup.subtree_control

# The clock would run on while a program waits for the disk.
find /usr /lib $PGDATA -type f -size -200000k -exec cat {} + >/dev/null 2>&1 || true

for name in "$@"; do
	mkdir -p "$cgroups/$name/shell"
	echo '+cpu +cpuset +memory' >"$cgroups/$name/cgroup.subtree_control"
	echo 0 >"$cgroups/$name/shell/cgroup.procs"

	born=${EPOCHREALTIME/./}
	$name
	started=$born
	took "All of \`$name\`"
	echo "held $(($(cat "$cgroups/$name/memory.peak") / 1024)) All of \`$name\`"
done
