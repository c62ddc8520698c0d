/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM padata

#if !defined(_TRACE_PADATA_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_PADATA_H

#include <linux/padata_mt.h>
#include <linux/sched.h>
#include <linux/topology.h>
#include <linux/tracepoint.h>

TRACE_EVENT(padata_job_start,
	    TP_PROTO(const struct padata_mt_job *job, const char *kind, const char *cgroup),
	    TP_ARGS(job, kind, cgroup),
	    TP_STRUCT__entry(__field(const void *, job)
			     __field(void *, fn)
			     __field(unsigned long, start)
			     __field(unsigned long, size)
			     __string(kind, kind)
			     __string(cgroup, cgroup)),
	    TP_fast_assign(__entry->job = job;
			   __entry->fn = job->thread_fn;
			   __entry->start = job->start;
			   __entry->size = job->size;
			   __assign_str(kind);
			   __assign_str(cgroup);),
	    TP_printk("job=%p fn=%ps start=0x%lx size=0x%lx kind=%s cgroup=%s",
		      __entry->job, __entry->fn, __entry->start, __entry->size,
		      __get_str(kind), __get_str(cgroup))
);

TRACE_EVENT(padata_job_end,
	    TP_PROTO(const struct padata_mt_job *job, const char *result, int error),
	    TP_ARGS(job, result, error),
	    TP_STRUCT__entry(__field(const void *, job)
			     __field(unsigned int, threads)
			     __field(int, error)
			     __string(result, result)),
	    TP_fast_assign(__entry->job = job;
			   __entry->threads = job->nr_threads;
			   __entry->error = error;
			   __assign_str(result);),
	    TP_printk("job=%p threads=%u result=%s error=%d",
		      __entry->job, __entry->threads, __get_str(result), __entry->error)
);

TRACE_EVENT(padata_chunk,
	    TP_PROTO(const struct padata_mt_job *job, unsigned long start,
		     unsigned long end, int nid),
	    TP_ARGS(job, start, end, nid),
	    TP_STRUCT__entry(__field(const void *, job)
			     __field(unsigned long, start)
			     __field(unsigned long, end)
			     __field(int, nid)
			     __field(int, cpu_nid)
			     __field(int, prio)),
	    TP_fast_assign(__entry->job = job;
			   __entry->start = start;
			   __entry->end = end;
			   __entry->nid = nid;
			   __entry->cpu_nid = numa_node_id();
			   __entry->prio = current->prio;),
	    TP_printk("job=%p start=0x%lx end=0x%lx node=%d cpu_node=%d prio=%d",
		      __entry->job, __entry->start, __entry->end, __entry->nid,
		      __entry->cpu_nid, __entry->prio)
);

TRACE_EVENT(padata_leave,
	    TP_PROTO(const struct padata_mt_job *job, unsigned long chunks, const char *why),
	    TP_ARGS(job, chunks, why),
	    TP_STRUCT__entry(__field(const void *, job)
			     __field(unsigned long, chunks)
			     __string(why, why)),
	    TP_fast_assign(__entry->job = job;
			   __entry->chunks = chunks;
			   __assign_str(why);),
	    TP_printk("job=%p chunks=%lu why=%s", __entry->job, __entry->chunks, __get_str(why))
);

TRACE_EVENT(padata_loan,
	    TP_PROTO(const struct padata_mt_job *job, struct task_struct *helper,
		     bool pulled),
	    TP_ARGS(job, helper, pulled),
	    TP_STRUCT__entry(__field(const void *, job)
			     __field(pid_t, pid)
			     __field(int, prio)
			     __field(bool, pulled)),
	    TP_fast_assign(__entry->job = job;
			   __entry->pid = helper->pid;
			   __entry->prio = helper->prio;
			   __entry->pulled = pulled;),
	    TP_printk("job=%p helper=%d prio=%d pulled=%d",
		      __entry->job, __entry->pid, __entry->prio, __entry->pulled)
);

#endif /* _TRACE_PADATA_H */

#include <trace/define_trace.h>
