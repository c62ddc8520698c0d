// SPDX-License-Identifier: GPL-2.0-only
/*
 * The operations that unmap memory.
 */
#include <stdatomic.h>

#include "memory.h"
#include "operations.h"
#include "window.h"

#define CROWD		200
#define REUSES		3
#define POOL		"/proc/sys/vm/nr_hugepages"

static void map_and_populate(void)
{
	map();
	populate();
}

/* A stock kernel frees the last few mlocked pages only when it next empties this CPU's batches. */
static void drain_batches(void)
{
	advise((char *)((uintptr_t)&size & -PAGE), PAGE, MADV_COLD);
}

static void do_munmap(void)
{
	bool locked = memory_is("mlocked");

	map_and_populate();
	start();
	unmap();
	if (locked)
		drain_batches();
	stop();
}

static void do_exit(void)
{
	time_children(1, map_and_populate, NULL, NULL);
}

static void populate_with_threads(void)
{
	map_and_populate();
	for (int i = 0; i < 3; i++)
		start_thread(sleep_forever, NULL);
}

static void exec_true(void)
{
	execlp("true", "true", NULL);
	err(1, "true");
}

static void do_exec(void)
{
	time_children(1, populate_with_threads, NULL, exec_true);
}

static void do_kill(void)
{
	time_kill(populate_with_threads);
}

/* As database backends do, each has touched a part of the segment. */
static void touch_a_part(void)
{
	size_t part = size / 16;

	advise(mem + getpid() % 16 * part, part, MADV_POPULATE_READ);
}

static void do_crowd(void)
{
	map_and_populate();
	time_children(CROWD, touch_a_part, NULL, NULL);
	unmap();
}

static void do_unlink(void)
{
	map_and_populate();
	unmap();
	start();
	if (unlink(FILE_NAME))
		err(1, "unlink");
	stop();
}

/* A large unmap has left the per-CPU lists in some state. */
static void do_unlink_late(void)
{
	char *other = mmap(NULL, 2 * size, RW, ANON | MAP_POPULATE, -1, 0);

	map_and_populate();
	unmap();
	if (munmap(other, 2 * size))
		err(1, "munmap");
	start();
	if (unlink(FILE_NAME))
		err(1, "unlink");
	stop();
}

/* As an allocator does that gives its large blocks straight back. */
static void do_reuse(void)
{
	for (int i = 0; i < 2 * REUSES; i++) {
		if (i == REUSES)
			start();
		map_and_populate();
		unmap();
	}
	stop();
}

static void do_truncate(void)
{
	map_and_populate();
	unmap();
	start();
	if (truncate(FILE_NAME, 0))
		err(1, "truncate");
	stop();
}

static void do_truncate_memfd(void)
{
	int fd = sized(memfd_create("teardown", 0), size);

	map();
	map_at(mem, size, MAP_SHARED, fd);
	populate();
	unmap();
	start();
	sized(fd, 0);
	stop();
	close(fd);
}

/* As a balloon does that frees a range again, of which one page has come back. */
static void do_punch_again(void)
{
	map_and_populate();
	advise(mem, size / 2, MADV_REMOVE);
	mem[0] = 1;
	start();
	advise(mem, size / 2, MADV_REMOVE);
	stop();
	unmap();
}

static void do_dontneed(void)
{
	map_and_populate();
	start();
	advise(mem, size, MADV_DONTNEED);
	stop();
	unmap();
}

static void resize_pool(size_t from, size_t to)
{
	if (read_number(POOL))
		errx(1, "this would empty the pool of huge pages that this machine has");
	write_file(POOL, "%zu", from / PMD);
	start();
	write_file(POOL, "%zu", to / PMD);
	stop();
	write_file(POOL, "0");
}

static void do_shrink_pool(void)
{
	resize_pool(size, 0);
}

static void do_grow_pool(void)
{
	resize_pool(0, size);
}

static void map_small(void)
{
	munmap(mmap(NULL, 16 * PAGE, RW, ANON | MAP_POPULATE, -1, 0), 16 * PAGE);
}

static atomic_bool unmapped;

static void *keep_mapping(void *unused)
{
	for (waited_ns = 0; !unmapped; usleep(1000)) {
		int64_t took = -now(CLOCK_MONOTONIC);

		map_small();
		took += now(CLOCK_MONOTONIC);
		if (took > waited_ns)
			waited_ns = took;
	}
	return unused;
}

/* Another thread maps and faults meanwhile. What it waited is its longest wait. */
static void do_contended(void)
{
	pthread_t thread;

	map_and_populate();
	unmapped = false;
	thread = start_thread(keep_mapping, NULL);
	usleep(10000);

	start();
	unmap();
	stop();

	unmapped = true;
	pthread_join(thread, NULL);
}

static void *keep_running(void *unused)
{
	/* Emulated CPUs that take turns give way at this instruction. */
	while (!unmapped) {
#ifdef __x86_64__
		__builtin_ia32_pause();
#endif
	}
	return unused;
}

/* Another thread runs meanwhile, so each TLB flush interrupts its CPU. */
static void do_threaded(void)
{
	pthread_t thread;

	map_and_populate();
	unmapped = false;
	thread = start_thread(keep_running, NULL);
	usleep(100);

	start();
	unmap();
	stop();

	unmapped = true;
	pthread_join(thread, NULL);
}

static size_t slice;

static void *discard_slice(void *at)
{
	advise(at, slice, MADV_DONTNEED);
	return NULL;
}

/* What programs do today: a thread for each CPU discards a slice first. */
static void do_workaround(void)
{
	long nr = sysconf(_SC_NPROCESSORS_ONLN);
	pthread_t threads[nr];

	map_and_populate();
	slice = size / PMD / nr * PMD;

	start();
	for (long i = 1; i < nr; i++)
		threads[i] = start_thread(discard_slice, mem + i * slice);
	discard_slice(mem);
	for (long i = 1; i < nr; i++)
		pthread_join(threads[i], NULL);
	unmap();
	stop();
}

static void do_small_map(void)
{
	start();
	for (int i = 0; i < SMALL_LOOPS; i++)
		map_small();
	stop();
}

const struct operation unmap_operations[] = {
	{ "munmap", do_munmap },
	{ "exit", do_exit },
	{ "exec", do_exec },
	{ "kill", do_kill },
	{ "crowd", do_crowd },
	{ "unlink", do_unlink },
	{ "unlink-late", do_unlink_late },
	{ "reuse", do_reuse },
	{ "threaded", do_threaded },
	{ "truncate", do_truncate },
	{ "truncate-memfd", do_truncate_memfd },
	{ "punch-again", do_punch_again },
	{ "dontneed", do_dontneed },
	{ "shrink-pool", do_shrink_pool },
	{ "grow-pool", do_grow_pool },
	{ "contended", do_contended },
	{ "workaround", do_workaround },
	{ "small-map", do_small_map },
	{}
};
