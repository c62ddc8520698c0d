/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _PADATA_KUNIT_H
#define _PADATA_KUNIT_H

#include <kunit/test.h>
#include <linux/delay.h>
#include <linux/jiffies.h>

#include "../internal.h"
#include "../watch.h"

/* Not a limit on speed: it only turns a hang into a failure. */
#define PATIENCE	(20 * HZ)

/* Sleep until @condition holds, and return whether it does. */
#define eventually(condition) ({					\
	unsigned long __until = jiffies + PATIENCE;			\
	bool __holds;							\
									\
	while (!(__holds = (condition)) && time_before(jiffies, __until)) \
		fsleep(500);						\
	__holds;							\
})

static inline long padata_stat(enum padata_mt_stat stat)
{
	return atomic_long_read(&padata_mt_stats[stat]);
}

/* suite.c */
unsigned int padata_test_need_cpus(struct kunit *test, unsigned int nr);
void padata_test_need_helpers(struct kunit *test, unsigned int nr_threads);

/* chunks.c */
const void *edge_gen_params(struct kunit *test, const void *prev, char *desc);
void padata_test_edge(struct kunit *test);
void padata_test_overflow(struct kunit *test);
void padata_test_random(struct kunit *test);
void padata_test_random_undo(struct kunit *test);
void padata_test_first_error(struct kunit *test);
void padata_test_holes(struct kunit *test);
void padata_test_concurrent(struct kunit *test);
void padata_test_nested(struct kunit *test);

/* example.c */
void padata_test_example(struct kunit *test);

/* helpers.c */
void padata_test_own_node(struct kunit *test);
void padata_test_local(struct kunit *test);
void padata_test_node_threads(struct kunit *test);
void padata_test_loan(struct kunit *test);
void padata_test_affinity(struct kunit *test);
void padata_test_cap(struct kunit *test);
void padata_test_helpers_never_start(struct kunit *test);
void padata_test_starved_helper(struct kunit *test);
void padata_test_hooks(struct kunit *test);
void padata_test_realtime_and_weak(struct kunit *test);
void padata_test_strong(struct kunit *test);
void padata_test_slot_is_freed(struct kunit *test);
void padata_test_replacement(struct kunit *test);
void padata_test_resctrl(struct kunit *test);

#endif /* _PADATA_KUNIT_H */
