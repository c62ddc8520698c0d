// SPDX-License-Identifier: GPL-2.0-only
/*
 * Time one way of populating, forking or unmapping memory. Runs on any kernel.
 *
 *   teardown [--csv] OPERATION MEMORY MIB [REPEATS]
 *
 * A size that ends in "k" is in KiB.
 *
 * Prints a line for each repeat: its arguments, the wall time and the CPU time,
 * helpers included, the address of the mapping, the CPU time that neighbours got
 * meanwhile, and how long others had to wait. Times are in nanoseconds.
 */
#include <fnmatch.h>
#include <string.h>
#include <sys/utsname.h>

#include "memory.h"
#include "operations.h"
#include "window.h"

#define UNMAP_THREADS	"/proc/sys/vm/unmap_threads"

static const struct operation * const tables[] = {
	unmap_operations, populate_operations, fork_operations, host_operations,
};

static const struct operation *find_operation(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct operation *op = tables[i]; op->name; op++)
			if (!strcmp(name, op->name))
				return op;
	errx(2, "unknown operation %s", name);
}

/* As the kernel reads it: "-" is "_", the last valid value counts, and "--" ends its part. */
static bool booted_off(void)
{
	const int flags = FNM_EXTMATCH | FNM_CASEFOLD;
	FILE *file = fopen("/proc/cmdline", "r");
	char word[256];
	bool off = false;

	if (!file)
		err(1, "/proc/cmdline");

	while (fscanf(file, "%255s", word) == 1 && strcmp(word, "--")) {
		if (!fnmatch("?(\")mm[-_]parallel=?(\")@([nfd0]|of)*", word, flags))
			off = true;
		else if (!fnmatch("?(\")mm[-_]parallel=?(\")@([yte1]|on)*", word, flags))
			off = false;
	}

	fclose(file);
	return off;
}

/* In the format of scripts/bench-deferred-init.sh, which reports and plots it. */
static void print_csv_row(const char *operation, const char *memory)
{
	bool stock = access(UNMAP_THREADS, R_OK), off = !stock && booted_off();
	struct utsname system;

	if (uname(&system))
		err(1, "uname");

	printf("%d,teardown,%s %s %.10g MiB,%s,", off ? 3 : 1, operation, memory,
	       (double)size / MIB, system.release);
	if (stock || off)
		printf(stock ? "stock" : "off");
	else
		printf("%ld", read_number(UNMAP_THREADS));
	printf(",t%lld,%.3f,%.3f\n", (long long)now(CLOCK_REALTIME), wall_ns / 1e6, cpu_ns / 1e6);
}

static size_t parse_count(const char *text, const char *suffix)
{
	char *end;
	long value = strtol(text, &end, 10);

	if (strcasecmp(end, suffix) || value < 1 || value > 1 << 23)
		errx(2, "%s is not a number from 1 to %d", text, 1 << 23);
	return value;
}

static size_t parse_size(const char *text)
{
	size_t bytes = strpbrk(text, "kK") ? parse_count(text, "k") * 1024 :
					     parse_count(text, "") * MIB;

	if (bytes % getpagesize())
		errx(2, "%s is not a whole number of pages", text);
	return bytes;
}

static int usage(FILE *to)
{
	fputs("Usage: teardown [--csv] OPERATION MEMORY MIB [REPEATS]\n\nOPERATION:", to);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct operation *op = tables[i]; op->name; op++)
			fprintf(to, " %s", op->name);
	fputs("\n\nMEMORY:", to);
	list_memory(to);
	fputs("\n\nA size that ends in k is in KiB.\n"
	      "The kinds of file leave " FILE_NAME " in the current directory.\n"
	      "Pinning for VFIO needs a PCI address in PADATA_TEST_VFIO, and uses iommufd if\n"
	      "IOMMUFD is set. For RDMA it needs a Soft-RoCE device.\n"
	      "BUSY=n keeps that many CPUs busy meanwhile.\n", to);
	return to == stdout ? 0 : 2;
}

int main(int argc, char **argv)
{
	bool csv = argc > 1 && !strcmp(argv[1], "--csv");
	const struct operation *op;
	size_t repeats;

	argc -= csv;
	argv += csv;
	if (argc < 4 || argc > 5)
		return usage(argc == 2 && !strcmp(argv[1], "--help") ? stdout : stderr);

	op = find_operation(argv[1]);
	choose_memory(argv[2]);
	size = parse_size(argv[3]);
	repeats = argc == 5 ? parse_count(argv[4], "") : 1;

	if (csv)
		puts("format,benchmark,subject,kernel,threads,run,ms,cpu_ms");
	fflush(stdout);
	while (repeats--) {
		op->run();
		if (csv)
			print_csv_row(argv[1], argv[2]);
		else
			printf("teardown %s %s %.10g %lld %lld 0x%lx %lld %lld\n", argv[1], argv[2],
			       (double)size / MIB, (long long)wall_ns, (long long)cpu_ns,
			       (unsigned long)mem, (long long)neighbours_ns, (long long)waited_ns);
		fflush(stdout);
	}
	return 0;
}
