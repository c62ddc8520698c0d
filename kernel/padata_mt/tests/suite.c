// SPDX-License-Identifier: GPL-2.0-only
/*
 * The "padata" KUnit suite. On x86:
 *
 *   tools/testing/kunit/kunit.py run --arch=x86_64 \
 *	--kunitconfig=kernel/padata_mt/tests --qemu_args='-smp 4'
 */
#include "padata_kunit.h"

/* Returns how many CPUs a job of this test can have, or skips the test. */
unsigned int padata_test_need_cpus(struct kunit *test, unsigned int nr)
{
	struct cpumask *cpus = kunit_kzalloc(test, cpumask_size(), GFP_KERNEL);
	struct padata_mt_job job = {};
	struct padata_mt_run run = { .job = &job, .owner = current };

	KUNIT_ASSERT_NOT_NULL(test, cpus);
	padata_mt_allowed_cpus(&run, cpus);
	if (cpumask_weight(cpus) < nr)
		kunit_skip(test, "needs %u CPUs that are not isolated", nr);

	KUNIT_ASSERT_EQ(test, set_cpus_allowed_ptr(current, cpus), 0);
	return cpumask_weight(cpus);
}

/* For threads that wait for each other: no rescue or passing task may send a helper away. */
void padata_test_need_helpers(struct kunit *test, unsigned int nr_threads)
{
	padata_test_need_cpus(test, nr_threads);
	WRITE_ONCE(padata_mt_test_undisturbed, true);
}

static unsigned int saved_max_helpers;

static int padata_test_init(struct kunit *test)
{
	saved_max_helpers = padata_mt_max_helpers;
	WRITE_ONCE(padata_mt_max_helpers, num_possible_cpus());
	return 0;
}

static void padata_test_exit(struct kunit *test)
{
	WRITE_ONCE(padata_mt_test_undisturbed, false);
	WRITE_ONCE(padata_mt_max_helpers, saved_max_helpers);
	KUNIT_EXPECT_TRUE_MSG(test, eventually(!padata_stat(PADATA_MT_HELPERS)),
			      "a helper's slot was not given back");
}

static struct kunit_case padata_cases[] = {
	KUNIT_CASE(padata_test_example),
	KUNIT_CASE_PARAM(padata_test_edge, edge_gen_params),
	KUNIT_CASE(padata_test_overflow),
	KUNIT_CASE_SLOW(padata_test_random),
	KUNIT_CASE_SLOW(padata_test_random_undo),
	KUNIT_CASE(padata_test_first_error),
	KUNIT_CASE(padata_test_holes),
	KUNIT_CASE_SLOW(padata_test_concurrent),
	KUNIT_CASE_SLOW(padata_test_nested),
	KUNIT_CASE(padata_test_own_node),
	KUNIT_CASE(padata_test_local),
	KUNIT_CASE(padata_test_node_threads),
	KUNIT_CASE(padata_test_loan),
	KUNIT_CASE(padata_test_affinity),
	KUNIT_CASE(padata_test_cap),
	KUNIT_CASE(padata_test_helpers_never_start),
	KUNIT_CASE(padata_test_starved_helper),
	KUNIT_CASE(padata_test_hooks),
	KUNIT_CASE(padata_test_realtime_and_weak),
	KUNIT_CASE(padata_test_strong),
	KUNIT_CASE(padata_test_slot_is_freed),
	KUNIT_CASE(padata_test_replacement),
#ifdef CONFIG_X86_CPU_RESCTRL
	KUNIT_CASE(padata_test_resctrl),
#endif
	{}
};

static struct kunit_suite padata_suite = {
	.name = "padata",
	.init = padata_test_init,
	.exit = padata_test_exit,
	.test_cases = padata_cases,
};

kunit_test_suite(padata_suite);
