/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PADATA_SELFTEST_TRACE_H
#define PADATA_SELFTEST_TRACE_H

#include <sched.h>
#include <stdbool.h>
#include <sys/types.h>

/**
 * struct helpers_seen - what the trace shows of helpers
 * @cpus: The CPUs on which they started chunks.
 * @pids: The workers.
 * @nr: How many workers there were.
 * @chunks: The chunks they started.
 * @chunks_after_mark: Those that they started after trace_mark().
 * @caller_chunks_after_mark: The same for everybody else.
 * @loans: How often a caller lent its priority or its CPU.
 * @pulls: How often it lent its CPU.
 * @best_prio: The strongest, so lowest, kernel priority of a helper after a loan.
 * @longest_wait: With trace_scheduler(), the most seconds that one waited for a CPU.
 * @wakeups: With it, how often this process was woken on a CPU that ran a helper.
 * @preemptions: How many of those wakeups asked to preempt it at once.
 */
struct helpers_seen {
	cpu_set_t cpus;
	pid_t pids[CPU_SETSIZE];
	int nr;
	int chunks;
	int chunks_after_mark;
	int caller_chunks_after_mark;
	int loans;
	int pulls;
	int best_prio;
	double longest_wait;
	int wakeups;
	int preemptions;
};

/* For a skip's reason. The trace has the jobs of the whole machine. */
#define TRACING	"tracefs with " STEADY

/* Trace jobs afresh, in an instance of our own. Returns false if that is impossible. */
bool trace_start(void);
void trace_switches(char *filter);
void trace_scheduler(void);
void trace_event(const char *name, bool on);
long trace_length(void);
void trace_mark(void);
void trace_read(struct helpers_seen *seen);
int trace_count(const char *text);
bool trace_contains(const char *text);
void trace_stop(void);

#endif /* PADATA_SELFTEST_TRACE_H */
