// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "trace.h"
#include "util.h"

#define INSTANCE	"/sys/kernel/tracing/instances/" OWN_NAME
#define SWITCH		INSTANCE "/events/sched/sched_switch/"
#define WAKEUP		INSTANCE "/events/sched/sched_wakeup/"
#define BUFFER_KIB	256

void trace_switches(char *filter)
{
	write_string(filter, INSTANCE "/events/sched/sched_switch/filter");
	write_string("1", INSTANCE "/events/sched/sched_switch/enable");
}

bool trace_start(void)
{
	if (!is_steady())
		return false;

	/* Making it is slow, so the cases share it. */
	if (access(INSTANCE, F_OK))
		undo_shared_directory(INSTANCE);

	if (!mkdir(INSTANCE, 0700)) {
		/* The default clock does not order events across CPUs. */
		write_string("global", INSTANCE "/trace_clock");
		write_long(BUFFER_KIB, INSTANCE "/buffer_size_kb");
	} else if (errno != EEXIST) {
		return false;
	}

	write_string("1", INSTANCE "/events/padata/enable");
	write_string("0", SWITCH "enable");
	write_string("0", WAKEUP "enable");
	must(!close(creat(INSTANCE "/trace", 0600)), "clearing the trace");
	return true;
}

void trace_scheduler(void)
{
	char filter[32];

	snprintf(filter, sizeof(filter), "pid == %d", getpid());
	write_string(filter, WAKEUP "filter");
	write_string("1", WAKEUP "enable");
	trace_switches("prev_comm ~ \"kworker/u*\" || next_comm ~ \"kworker/u*\"");
}

void trace_event(const char *name, bool on)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), INSTANCE "/events/%s/enable", name);
	write_long(on, path);
}

/* The events since trace_start(), those that no longer fit included. */
long trace_length(void)
{
	char header[256];
	long kept, written;

	must(read_text(INSTANCE "/trace", header, sizeof(header)) > 0 &&
	     sscanf(strstr(header, "written:") ?: "", "written: %ld/%ld", &kept, &written) == 2,
	     "reading the trace");
	return written;
}

void trace_mark(void)
{
	write_string("mark", INSTANCE "/trace_marker");
}

/* Its index, or ->nr. */
static int find_helper(struct helpers_seen *seen, pid_t pid)
{
	int i = 0;

	while (i < seen->nr && seen->pids[i] != pid)
		i++;
	return i;
}

static void add_helper(struct helpers_seen *seen, pid_t pid)
{
	if (find_helper(seen, pid) == seen->nr && seen->nr < CPU_SETSIZE - 1)
		seen->pids[seen->nr++] = pid;
}

static int helper_after(struct helpers_seen *seen, const char *line, const char *field)
{
	const char *at = strstr(line, field);

	return at ? find_helper(seen, atoi(at + strlen(field))) : seen->nr;
}

/* @preempted has the time at which each helper lost its CPU, if it is waiting for one. */
static void read_scheduler(struct helpers_seen *seen, const char *line, double *preempted)
{
	int prev = helper_after(seen, line, " prev_pid=");
	int next = helper_after(seen, line, " next_pid=");
	char flags[8];
	double now;

	if (sscanf(line, "%*[^[][%*d] %7s %lf", flags, &now) != 2)
		return;

	/* An ordinary worker is not weak. */
	if (prev < seen->nr && strstr(line, " prev_state=R") && !strstr(line, " prev_prio=120 "))
		preempted[prev] = now;

	if (next < seen->nr && preempted[next]) {
		seen->longest_wait = MAX(seen->longest_wait, now - preempted[next]);
		preempted[next] = 0;
	}

	/* The second flag is 'l' or 'L' if the preemption is lazy. */
	if (strstr(line, "sched_wakeup:") && helper_after(seen, line, "-") < seen->nr) {
		seen->wakeups++;
		seen->preemptions += !!strchr("BNbnp", flags[1]);
	}
}

void trace_read(struct helpers_seen *seen)
{
	FILE *file = fopen(INSTANCE "/trace", "r");
	double preempted[CPU_SETSIZE] = {};
	bool marked = false;
	char line[512];

	must(file, INSTANCE);
	memset(seen, 0, sizeof(*seen));
	while (fgets(line, sizeof(line), file)) {
		char *loan = strstr(line, " prio=");
		int pid, cpu, prio, pulled;

		if (loan && sscanf(loan, " prio=%d pulled=%d", &prio, &pulled) == 2) {
			if (!seen->loans++ || prio < seen->best_prio)
				seen->best_prio = prio;
			seen->pulls += pulled;
		}

		read_scheduler(seen, line, preempted);
		marked |= !!strstr(line, "tracing_mark_write");
		if (!strstr(line, "padata_chunk:"))
			continue;

		if (sscanf(line, " kworker/%*[^-]-%d [%d]", &pid, &cpu) == 2) {
			CPU_SET(cpu, &seen->cpus);
			add_helper(seen, pid);
			seen->chunks++;
			seen->chunks_after_mark += marked;
		} else {
			seen->caller_chunks_after_mark += marked;
		}
	}
	fclose(file);
}

int trace_count(const char *text)
{
	FILE *file = fopen(INSTANCE "/trace", "r");
	char line[512];
	int found = 0;

	must(file, INSTANCE);
	while (fgets(line, sizeof(line), file))
		found += !!strstr(line, text);
	fclose(file);
	return found;
}

bool trace_contains(const char *text)
{
	return trace_count(text);
}

void trace_stop(void)
{
	rmdir(INSTANCE);
}
