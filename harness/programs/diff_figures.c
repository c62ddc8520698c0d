// SPDX-License-Identifier: GPL-2.0-only
/*
 * All that can be seen of the subject after a step. Amounts are in pages, and a figure
 * that is 0 is left out.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "diff_calls.h"
#include "diff_figures.h"

/* The stack and data that the program writes to after a fork. */
#define OWN_PAGES	8

/* The kernel adds up three counters for the peak, and each CPU holds back up to 32 of each. */
#define RSS_CACHES	(3 * GUEST_CPUS * 32)

/* The bits of a pagemap entry that are no part of a frame number or a swap offset. */
#define PAGEMAP_FLAGS	(~0UL << 55)
#define PAGEMAP_PRESENT	0x8000000000000000UL

static char *huge_page;

static void print(const char *name, long value, long bound)
{
	if (value)
		printf(bound ? " %s=%ld~%ld" : " %s=%ld", name, value, bound);
}

static unsigned int hash_bytes(unsigned int hash, const void *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		hash = hash * 31 + ((const unsigned char *)bytes)[i];
	return hash;
}

void figures_init(void)
{
	huge_page = ARENA - 2 * PMD;
	map_at(huge_page, PMD, ANON, -1);
	advise(huge_page, PMD, MADV_HUGEPAGE);
	advise(huge_page, PMD, MADV_DONTFORK);
}

/*
 * A reader gathers the CPUs' statistics only after CHARGE_CACHES updates. Those of a huge page
 * in the root cgroup are enough, and reading there gathers every cgroup's. The kernel's periodic
 * flush can forget the updates when it has already passed the subject's CPU, but not twice.
 */
const char *exact_stats(const char *name)
{
	for (int i = 0; i < 2; i++) {
		/* It may have to do with small pages. */
		for (size_t at = 0; at < PMD; at += PAGE)
			huge_page[at] = 1;
		advise(huge_page, PMD, MADV_DONTNEED);
		read_text("/sys/fs/cgroup/memory.numa_stat");
	}

	return read_text(path_in(GROUP, name));
}

long pages_on_node(int node)
{
	const char *text = read_text(GROUP "/memory.numa_stat");
	const char *shared = strstr(text, "\nshmem ");
	long anon[2], shmem[2];

	if (sscanf(text, "anon N0=%ld N1=%ld", anon, anon + 1) != 2 || !shared ||
	    sscanf(shared, " shmem N0=%ld N1=%ld", shmem, shmem + 1) != 2)
		errx(1, "cannot read memory.numa_stat");
	return (anon[node] + shmem[node]) / PAGE;
}

/* Moving no pages still empties every CPU's LRU batches. */
static void drain_lru(void)
{
	int node = 0;

	if (syscall(SYS_move_pages, 0, 0, NULL, &node, NULL, 0))
		err(1, "move_pages");
}

/* Also sets scene.readable to what the mappings allow. */
static void print_smaps(const struct slack *slack)
{
	static const char *const keys[] = {
		"Size", "Rss", "Pss", "Shared_Clean", "Shared_Dirty", "Private_Clean",
		"Private_Dirty", "Referenced", "Anonymous", "LazyFree", "AnonHugePages",
		"ShmemPmdMapped", "Swap", "Locked",
	};
	char *text = read_text(subject_path("smaps")), *end;
	long kib[ARRAY_SIZE(keys)] = {};
	unsigned int layout = 0, all = 0;

	memset(scene.readable, 0, scene.nr_pages);
	for (; (end = strstr(text, "VmFlags:")); text = end + 1) {
		char *from, *to, *flags = end, access;
		int len;

		end = strchr(flags, '\n');
		if (sscanf(text, "%p-%p %c%*s %*x%n", &from, &to, &access, &len) != 3)
			errx(1, "cannot read smaps");
		if (from < ARENA || to > ARENA + scene.nr_pages * PAGE)
			continue;

		/* The rest of the first line has the numbers of a device and an inode. */
		layout = hash_bytes(hash_bytes(layout, text, len), flags, end - flags);
		text = strchr(text, '\n');
		all = hash_bytes(all, text, flags - text);
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
			kib[i] += value_of(text, keys[i]);
		memset(scene.readable + (from - ARENA) / PAGE, access == 'r', (to - from) / PAGE);
	}

	print("layout", layout, 0);
	print("smaps", slack->pages ? 0 : all, 0);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		print(keys[i], kib[i] * 1024 / PAGE, slack->pages);
}

/* Also narrows scene.readable to what is present. */
static void print_pagemap(const struct slack *slack)
{
	ssize_t len = scene.nr_pages * sizeof(unsigned long);
	int fd = open(subject_path("pagemap"), O_RDONLY);
	unsigned long entries[scene.nr_pages];
	long present = 0;

	if (pread(fd, entries, len, (uintptr_t)ARENA / PAGE * sizeof(*entries)) != len || close(fd))
		err(1, "pagemap");

	for (size_t i = 0; i < scene.nr_pages; i++) {
		entries[i] &= PAGEMAP_FLAGS;
		if (entries[i] & PAGEMAP_PRESENT)
			present++;
		else
			scene.readable[i] = false;
	}

	print("present", present, slack->pages);
	print("pagemap", slack->pages ? 0 : hash_bytes(0, entries, len), 0);
}

static void print_process(const struct outcome *outcome, const struct slack *slack)
{
	const char *status = read_text(subject_path("status"));
	struct step hash = { hash_contents, .nr = scene.nr_pages };

	print("minflt", slack->swept ? 0 : outcome->minor_faults, slack->pages);
	print("majflt", outcome->major_faults, slack->pages);
	print("maxrss", outcome->max_rss, slack->pages + RSS_CACHES);
	print("VmLck", value_of(status, "VmLck") * 1024 / PAGE, 0);
	print("VmPin", value_of(status, "VmPin") * 1024 / PAGE, 0);
	print("VmPTE", value_of(status, "VmPTE") * 1024 / PAGE,
	      (slack->pages * PAGE + PMD - 1) / PMD);
	print_smaps(slack);
	print_pagemap(slack);
	if (!slack->contents.fn)
		print("contents", step_run(CALLER, &hash).result, 0);
	else if (step_run(CALLER, &slack->contents).result)
		errx(1, "a copy has left pages that lack their data");
}

static void print_files(const struct slack *slack)
{
	size_t len = scene.nr_pages * PAGE;
	unsigned char resident[scene.nr_pages];
	long size = 0, blocks = 0;
	unsigned int hash = 0;

	for (int i = 0; i < NR_FILES; i++) {
		struct stat stat;
		char *view;

		if (fstat(scene.files[i], &stat))
			err(1, "fstat");
		size += stat.st_size;
		blocks += blocks_of(i);
		if (!stat.st_blocks)
			continue;

		view = mmap(NULL, len, PROT_READ, MAP_SHARED, scene.files[i], 0);
		if (mincore(view, len, resident) || munmap(view, len))
			err(1, "mincore");
		hash = hash_bytes(hash, resident, sizeof(resident));
	}

	print("file_bytes", size, 0);
	print("blocks", blocks, slack->pages);
	print("mincore", slack->pages ? 0 : hash, 0);
}

static void print_cgroup(const struct slack *slack)
{
	static const struct {
		const char *key;
		long unit;
		long bound;
	} stats[] = {
		{ "anon", PAGE }, { "file", PAGE }, { "shmem", PAGE }, { "file_mapped", PAGE },
		{ "anon_thp", PAGE }, { "shmem_thp", PAGE }, { "unevictable", PAGE },
		{ "active_anon", PAGE }, { "inactive_anon", PAGE }, { "active_file", PAGE },
		{ "inactive_file", PAGE }, { "pgmajfault", 1 },
		{ "pgsteal", 1 }, { "pglazyfreed", 1 }, { "kernel", PAGE, KERNEL_PAGES },
	};
	long bound = slack->pages + (slack->forked ? OWN_PAGES : 0);
	const char *text = exact_stats("memory.stat");

	for (size_t i = 0; i < ARRAY_SIZE(stats); i++)
		print(stats[i].key, value_of(text, stats[i].key) / stats[i].unit,
		      bound + stats[i].bound);
	print("pgfault", slack->swept ? 0 : value_of(text, "pgfault"), bound);
	print("node1", pages_on_node(1), bound);
	print("swap", read_number(GROUP "/memory.swap.current") / PAGE, bound);

	bound += CHARGE_CACHES + KERNEL_PAGES;
	print("current", read_number(GROUP "/memory.current") / PAGE, bound);
	print("peak", read_number(GROUP "/memory.peak") / PAGE, bound);

	text = read_text(GROUP "/memory.events");
	print("high", value_of(text, "high"), slack->events);
	print("max", value_of(text, "max"), slack->events);
	print("oom", value_of(text, "oom"), 0);
	print("oom_kill", value_of(text, "oom_kill"), 0);
}

void print_figures(const struct outcome *outcome, const struct slack *slack)
{
	drain_lru();
	print("result", outcome->result, 0);
	print("killed", scene.ended, 0);
	print_cgroup(slack);
	print_files(slack);
	if (!scene.ended)
		print_process(outcome, slack);
	putchar('\n');
}
