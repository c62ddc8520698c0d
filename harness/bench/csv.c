// SPDX-License-Identifier: GPL-2.0-only
/*
 * Results in the format of scripts/bench-deferred-init.sh, which reports and
 * plots them.
 */
#include <sys/utsname.h>

#include "teardown.h"

void print_csv_header(void)
{
	puts("format,benchmark,subject,kernel,threads,run,ms,cpu_ms");
}

void print_csv_row(const char *operation, const char *memory, int64_t wall_ns, int64_t cpu_ns)
{
	long threads = read_number("/proc/sys/vm/unmap_threads");
	struct utsname system;

	if (uname(&system))
		err(1, "uname");

	printf("1,teardown,%s %s %zu MiB,%s,", operation, memory, size >> 20, system.release);
	if (threads < 0)
		printf("stock");
	else
		printf("%ld", threads);
	printf(",t%lld,%.3f,%.3f\n", (long long)now(CLOCK_REALTIME), wall_ns / 1e6, cpu_ns / 1e6);
}
