/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Choosing CPUs, and keeping them busy.
 */
#ifndef PADATA_SELFTEST_CPUS_H
#define PADATA_SELFTEST_CPUS_H

#include <sched.h>
#include <signal.h>
#include <stdio.h>

#include "util.h"

#define TEST_CPUS	4

/* The kernel's struct sched_attr, which not every libc has. */
struct policy {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
	uint32_t util_min, util_max;
};

/* Take the CPUs in a list such as "1,4-7" out of @set. The list may not exist. */
static inline void remove_cpus(cpu_set_t *set, const char *path)
{
	FILE *file = fopen(path, "r");
	int first, last;

	while (file && fscanf(file, "%d", &first) == 1) {
		if (fscanf(file, "-%d", &last) != 1)
			last = first;
		while (first <= last)
			CPU_CLR(first++, set);
		fgetc(file);
	}
	if (file)
		fclose(file);
}

static inline cpu_set_t cpu_pair(int a, int b)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(a, &set);
	CPU_SET(b, &set);
	return set;
}

static inline void run_on(pid_t pid, cpu_set_t set)
{
	must(!sched_setaffinity(pid, sizeof(set), &set), "sched_setaffinity");
}

/* A job whose pages follow the CPU ends when its caller is moved to another node. */
static inline void stay_on_this_node(void)
{
	cpu_set_t set, others;
	unsigned int node;
	char path[64];

	must(!getcpu(NULL, &node) && !sched_getaffinity(0, sizeof(set), &set), "getcpu");
	snprintf(path, sizeof(path), "/sys/devices/system/node/node%u/cpulist", node);
	others = set;
	remove_cpus(&others, path);
	CPU_XOR(&set, &set, &others);
	/* A kernel without NUMA has no such list. */
	if (CPU_COUNT(&set))
		run_on(0, set);
}

static inline bool is_subset(cpu_set_t set, cpu_set_t of)
{
	CPU_AND(&of, &of, &set);
	return CPU_EQUAL(&of, &set);
}

/* Those that are not isolated. Returns how many there are. */
static inline int usable_cpus(cpu_set_t *set, int list[CPU_SETSIZE])
{
	int nr = 0;

	must(!sched_getaffinity(0, sizeof(*set), set), "sched_getaffinity");
	remove_cpus(set, "/sys/devices/system/cpu/isolated");
	remove_cpus(set, "/sys/devices/system/cpu/nohz_full");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, set))
			list[nr++] = cpu;
	return nr;
}

/* A process that spins on a CPU from when it is resumed. @cgroup may be NULL. */
static inline void start_hog(struct child *hog, int cpu, const char *cgroup, int policy)
{
	struct sched_param param = { .sched_priority = policy == SCHED_FIFO };

	if (!child_start(hog))
		return;

	if (cgroup)
		cgroup_enter(cgroup);
	run_on(0, cpu_pair(cpu, cpu));
	must(!sched_setscheduler(0, policy, &param), "sched_setscheduler");
	child_pause(hog);
	for (;;)
		;
}

static inline void child_kill(struct child *child)
{
	kill(child->pid, SIGKILL);
	child_wait(child);
}

#endif /* PADATA_SELFTEST_CPUS_H */
