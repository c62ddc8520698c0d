/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM padata

#if !defined(_TRACE_PADATA_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_PADATA_H

#include <linux/padata.h>
#include <linux/sched.h>
#include <linux/topology.h>
#include <linux/tracepoint.h>

TRACE_EVENT(padata_job_start,
	    TP_PROTO(const struct padata_mt_job *job),
	    TP_ARGS(job),
	    TP_STRUCT__entry(__field(const void *, job)
			     __field(void *, fn)
			     __field(unsigned long, start)
			     __field(unsigned long, size)),
	    TP_fast_assign(__entry->job = job;
			   __entry->fn = job->thread_fn;
			   __entry->start = job->start;
			   __entry->size = job->size;),
	    TP_printk("job=%p fn=%ps start=0x%lx size=0x%lx",
		      __entry->job, __entry->fn, __entry->start, __entry->size)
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
			     __field(int, cpu_nid)),
	    TP_fast_assign(__entry->job = job;
			   __entry->start = start;
			   __entry->end = end;
			   __entry->nid = nid;
			   __entry->cpu_nid = numa_node_id();),
	    TP_printk("job=%p start=0x%lx end=0x%lx node=%d cpu_node=%d",
		      __entry->job, __entry->start, __entry->end, __entry->nid,
		      __entry->cpu_nid)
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
