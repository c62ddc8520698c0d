// SPDX-License-Identifier: GPL-2.0-only
/*
 * Time one way of populating, forking or unmapping memory. Runs on any kernel.
 *
 *   teardown [[--csv | --raw] OPERATION MEMORY MIB [REPEATS]]
 *
 * A size that ends in "k" is in KiB. With no arguments, it times the main calls.
 *
 * --raw prints a line for each repeat: its arguments, the wall time and the CPU time,
 * helpers included, the address of the mapping, the CPU time that neighbours got
 * meanwhile, how long others had to wait, and the bytes that writes have left resident.
 * Times are in nanoseconds.
 */
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include "memory.h"
#include "operations.h"
#include "window.h"

#define UNMAP_THREADS	"/proc/sys/vm/unmap_threads"
#define GIB		(1024.0 * MIB)

#define SURVEY_REPEATS	3
#define SURVEY_MAX_SIZE	(1024 * MIB)

/* What a large program waits for. Each is an operation, a kind of memory and its name. */
static const char * const survey_cases[][3] = {
	{ "populate", "4k", "Populating anonymous memory" },
	{ "populate", "memfd", "Populating shared memory" },
	{ "fork", "4k", "fork()" },
	{ "munmap", "4k", "munmap()" },
	{ "exit", "4k", "Exit, with anonymous memory" },
	{ "exit", "memfd", "Exit, with shared memory" },
};

static const struct operation * const tables[] = {
	unmap_operations, populate_operations, fork_operations, fault_operations, file_operations,
	host_operations, limit_operations,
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

static void print_raw_row(const char *operation, const char *memory)
{
	printf("teardown %s %s %.10g %lld %lld 0x%lx %lld %lld %zu\n", operation, memory,
	       (double)size / MIB, (long long)wall_ns, (long long)cpu_ns, (unsigned long)mem,
	       (long long)neighbours_ns, (long long)waited_ns, resident_bytes);
}

static void print_row(const char *operation, const char *memory)
{
	printf("%-20s %-12s %9.10g %10.2f %10.2f %12.1f\n", operation, memory, (double)size / MIB,
	       wall_ns / 1e6, cpu_ns / 1e6, wall_ns / 1e6 * GIB / size);
}

static const struct format {
	const char *option;
	const char *header;
	void (*print)(const char *operation, const char *memory);
} formats[] = {
	{ "", "Operation            Memory             MiB    Wall ms     CPU ms  Wall ms/GiB\n",
	  print_row },
	{ "--csv", "format,benchmark,subject,kernel,threads,run,ms,cpu_ms\n", print_csv_row },
	{ "--raw", "", print_raw_row },
};

/* The tightest memory limit of this process's cgroups, or @room if that is less. */
static size_t cgroup_room(size_t room)
{
	static const char * const limits[] = { "max", "high" };
	char line[PATH_MAX] = "", *path, *end;
	FILE *file = fopen("/proc/self/cgroup", "r");

	while (file && fgets(line, sizeof(line), file) && strncmp(line, "0::", 3))
		;
	if (file)
		fclose(file);

	for (end = strchr(line, '\n'); end; end = strrchr(line, '/')) {
		*end = '\0';
		for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
			size_t limit;

			if (asprintf(&path, "/sys/fs/cgroup%s/memory.%s", line + 3, limits[i]) < 0)
				err(1, "asprintf");
			file = fopen(path, "r");
			if (file && fscanf(file, "%zu", &limit) == 1)
				room = MIN(room, limit);
			if (file)
				fclose(file);
			free(path);
		}
	}
	return room;
}

/* A quarter of the free memory is harmless to take, and the cost grows in step with the size. */
static int survey(void)
{
	double total = sysconf(_SC_PHYS_PAGES) * getpagesize();

	size = MIN(cgroup_room(sysconf(_SC_AVPHYS_PAGES) * getpagesize()) / 4, SURVEY_MAX_SIZE);
	size = MAX(size / PMD, 1) * PMD;
	printf("The best of %d runs with %zu MiB of small pages, and what that comes to for all\n"
	       "%.1f GiB of this machine.\n\n%-28s %10s %13s %13s\n", SURVEY_REPEATS, size / MIB,
	       total / GIB, "Call", "Wall ms", "ms for 1 GiB", "s for it all");

	for (size_t i = 0; i < ARRAY_SIZE(survey_cases); i++) {
		int64_t best = INT64_MAX;

		choose_memory(survey_cases[i][1]);
		for (int run = 0; run < SURVEY_REPEATS; run++) {
			fflush(stdout);
			find_operation(survey_cases[i][0])->run();
			best = MIN(best, wall_ns);
		}
		printf("%-28s %10.1f %13.1f %13.2f\n", survey_cases[i][2], best / 1e6,
		       best / 1e6 * GIB / size, best / 1e9 * total / size);
	}
	return 0;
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
	fputs("Usage: teardown [[--csv | --raw] OPERATION MEMORY MIB [REPEATS]]\n\n"
	      "With no arguments, it shows what the main calls cost on this machine.\n"
	      "--csv is for bench-deferred-init.sh, and --raw has times in nanoseconds.\n\n"
	      "OPERATION:", to);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct operation *op = tables[i]; op->name; op++)
			fprintf(to, " %s", op->name);
	fputs("\n\nMEMORY:", to);
	list_memory(to);
	fputs("\n\nA size that ends in k is in KiB.\n"
	      "The kinds of file leave " FILE_NAME " in the current directory.\n"
	      "Pinning for VFIO needs a PCI address in PADATA_TEST_VFIO, and uses iommufd if\n"
	      "IOMMUFD is set. For RDMA it needs a Soft-RoCE device.\n"
	      "With BY_READV=1, the kernel makes the writes in readv(), and the reads in writev().\n"
	      "BUSY=n keeps that many CPUs busy meanwhile.\n", to);
	return to == stdout ? 0 : 2;
}

int main(int argc, char **argv)
{
	const struct format *format = formats;
	const struct operation *op;
	size_t repeats;

	if (argc == 1)
		return survey();

	for (size_t i = 1; i < ARRAY_SIZE(formats); i++)
		if (!strcmp(argv[1], formats[i].option))
			format = &formats[i];
	argc -= format != formats;
	argv += format != formats;
	if (argc < 4 || argc > 5)
		return usage(argc == 2 && !strcmp(argv[1], "--help") ? stdout : stderr);

	op = find_operation(argv[1]);
	choose_memory(argv[2]);
	size = parse_size(argv[3]);
	repeats = argc == 5 ? parse_count(argv[4], "") : 1;

	fputs(format->header, stdout);
	fflush(stdout);
	while (repeats--) {
		op->run();
		format->print(argv[1], argv[2]);
		fflush(stdout);
	}
	return 0;
}
