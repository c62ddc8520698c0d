// SPDX-License-Identifier: GPL-2.0-only
/*
 * One line in the log that says what memory has cost this boot, phase by phase.
 *
 * The phases follow one another in the thread that boots. The first two come
 * before any clock on most machines, so all are counted in cycles, whose rate
 * is measured against the scheduler's clock over the later part of the boot.
 */
#include <linux/init.h>
#include <linux/math64.h>
#include <linux/mem_phase.h>
#include <linux/printk.h>
#include <linux/sched/clock.h>
#include <linux/seq_buf.h>
#include <linux/timex.h>

static const char * const phase_names[NR_MEM_PHASES] __initconst = {
	[MEM_PHASE_MEMMAP]	= "memmap",
	[MEM_PHASE_RESERVED]	= "reserved",
	[MEM_PHASE_DEFERRED]	= "deferred",
	[MEM_PHASE_HUGETLB]	= "hugetlb",
	[MEM_PHASE_ZONES]	= "zones",
	[MEM_PHASE_PAGE_EXT]	= "page_ext",
	[MEM_PHASE_BLOCKS]	= "blocks",
	[MEM_PHASE_CMA]		= "cma",
};

static u64 phase_cycles[NR_MEM_PHASES] __initdata;
static cycles_t lap_start __initdata;

static cycles_t rate_start_cycles __initdata;
static u64 rate_start_ns __initdata;

void __init mem_phase_begin(void)
{
	lap_start = get_cycles();
}

/* Charge the time since the last call of either to @phase. */
void __init mem_phase_end(enum mem_phase phase)
{
	cycles_t now = get_cycles();

	phase_cycles[phase] += now - lap_start;
	lap_start = now;
}

static int __init start_measuring_rate(void)
{
	rate_start_ns = local_clock();
	rate_start_cycles = get_cycles();
	return 0;
}
pure_initcall(start_measuring_rate);

static int __init report_phases(void)
{
	u64 ns = local_clock() - rate_start_ns, cycles = get_cycles() - rate_start_cycles;
	DECLARE_SEQ_BUF(line, 256);
	u64 total = 0;

	/* Not every architecture has a cycle counter. */
	if (!cycles)
		return 0;

	for (int i = 0; i < NR_MEM_PHASES; i++) {
		u64 us = mul_u64_u64_div_u64(phase_cycles[i], ns, cycles * NSEC_PER_USEC);

		seq_buf_printf(&line, ", %s %llu", phase_names[i], us);
		total += us;
	}

	pr_info("memory init: %llu us%s\n", total, seq_buf_str(&line));
	return 0;
}
late_initcall_sync(report_phases);
