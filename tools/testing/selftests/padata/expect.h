/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the tests expect of the counters, between a snapshot and now.
 */
#ifndef PADATA_SELFTEST_EXPECT_H
#define PADATA_SELFTEST_EXPECT_H

#include "kselftest_harness.h"
#include "util.h"

/* What the rest of an idle system and the per-CPU batches may be holding. */
#define SLACK_PAGES(pages) \
	(512 + (pages) / 100 + (is_steady() ? 0 : 64 * sysconf(_SC_NPROCESSORS_ONLN)))

struct snapshot {
	long free_pages;
	long unmaps;
	long crowded_out;
	long caller_chunks;
	long helper_chunks;
};

static inline struct snapshot snapshot(void)
{
	/* Unlike settle(), this does not flush anything that is yet to be freed. */
	write_string("1", "/proc/sys/vm/stat_refresh");
	return (struct snapshot) {
		.free_pages = free_pages(),
		.unmaps = jobs_of("unmap"),
		.crowded_out = crowded_out(),
		.caller_chunks = padata_stat("caller_chunks"),
		.helper_chunks = padata_stat("helper_chunks"),
	};
}

/* The test has added @nr to a count. So may others have. */
static inline void expect_rise(struct __test_metadata *_metadata, const char *what, long rise,
			       long nr)
{
	EXPECT_TRUE(is_steady() ? rise == nr : rise >= nr)
		TH_LOG("%s rose by %ld, not by %ld", what, rise, nr);
}

/* The same for a counter in vmstat, which was @before. */
static inline void expect_counted(struct __test_metadata *_metadata, const char *counter,
				  long before, long nr)
{
	expect_rise(_metadata, counter, vmstat(counter) - before, nr);
}

/* Helpers did a chunk, or the kernel says why none could. */
static inline void expect_some_help(struct __test_metadata *_metadata, struct snapshot before)
{
	EXPECT_GT(padata_stat("helper_chunks") + crowded_out(),
		  before.helper_chunks + before.crowded_out);
}

static inline void expect_a_quarter(struct __test_metadata *_metadata, long by_helpers,
				    long by_caller)
{
	TH_LOG("helpers did %ld of %ld chunks", by_helpers, by_helpers + by_caller);
	if (is_steady())
		EXPECT_GE(4 * by_helpers, (by_helpers + by_caller) ?: 1);
}

static inline void expect_helpers_share(struct __test_metadata *_metadata,
					struct snapshot before)
{
	long by_helpers = padata_stat("helper_chunks") - before.helper_chunks;
	long by_caller = padata_stat("caller_chunks") - before.caller_chunks;

	expect_some_help(_metadata, before);
	expect_a_quarter(_metadata, by_helpers, by_caller);
}

/* There were so many large unmaps, and helpers had their share of them. */
static inline void expect_helped(struct __test_metadata *_metadata, struct snapshot before,
				 int jobs)
{
	EXPECT_EQ(jobs_of("unmap") - before.unmaps, jobs);
	expect_helpers_share(_metadata, before);
}

static inline void expect_freed(struct __test_metadata *_metadata, struct snapshot before,
				size_t size)
{
	long pages = size / PAGE, freed = snapshot().free_pages - before.free_pages;

	TH_LOG("%ld of %ld pages came back", freed, pages);
	EXPECT_GE(freed, pages - SLACK_PAGES(pages));
}

static inline void expect_freed_in_parallel(struct __test_metadata *_metadata,
					    struct snapshot before, size_t size)
{
	expect_freed(_metadata, before, size);
	expect_helped(_metadata, before, 1);
}

static inline void expect_serial(struct __test_metadata *_metadata, struct snapshot before)
{
	EXPECT_EQ(padata_stat("caller_chunks"), before.caller_chunks);
	EXPECT_EQ(padata_stat("helper_chunks"), before.helper_chunks);
}

#endif /* PADATA_SELFTEST_EXPECT_H */
