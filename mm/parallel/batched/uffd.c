// SPDX-License-Identifier: GPL-2.0-only
/*
 * Share a large UFFDIO_COPY among several CPUs.
 *
 * Such a call stops at the first page that fails, and no page beyond may ever be seen.
 * So a job only allocates and fills the folios of the next steps, which is most of the
 * work. The caller then charges and maps them in order, and holds its locks throughout.
 */
#include <linux/cpuset.h>
#include <linux/kthread.h>
#include <linux/slab.h>

#include "../../batch/fill.h"
#include "../populate/steps.h"

/* What a job has filled is in no cgroup yet, and a thread may be waiting for its first page. */
#define MAX_STEPS	32UL

struct fill_job {
	struct populate_steps steps;
	struct uffd_copy *copy;
	struct vm_area_struct *vma;
	struct mm_struct *src_mm;
};

static bool fill_step(struct populate_steps *steps, unsigned long addr, unsigned long end)
{
	struct fill_job *fj = container_of(steps, struct fill_job, steps);
	bool helper = padata_mt_in_helper();
	struct new_folios *new;

	if (!populate_step_may_run(steps, policy_at(fj->vma, addr)))
		return false;

	if (helper)
		kthread_use_mm(fj->src_mm);
	new = uffd_fill(fj->copy, fj->vma, addr, POPULATE_STEP_PAGES);
	if (helper)
		kthread_unuse_mm(fj->src_mm);

	fj->copy->ready[(addr - steps->job.start) / POPULATE_STEP_SIZE] = new;
	return (new && new->nr == POPULATE_STEP_PAGES) ||
	       populate_give_up(steps, POPULATE_SERIAL_FAULT);
}

/* Lower *@nr_steps to what may succeed. Returns POPULATE_PARALLEL, or why there is no job. */
static enum vm_event_item begin_job(struct fill_job *fj, unsigned long addr,
				    unsigned long *nr_steps)
{
	unsigned long fit = headroom_share(memcg_room(fj->steps.mm)) / POPULATE_STEP_PAGES, nr = 0;
	enum vm_event_item result = populate_may_split();

	if (result != POPULATE_PARALLEL)
		return result;

	/* Only the caller has the protection keys that apply to the data. */
	for (unsigned long at = addr; nr < min(*nr_steps, fit); at += POPULATE_STEP_SIZE, nr++)
		if (uffd_fillable(fj->copy, fj->vma, at) < POPULATE_STEP_PAGES)
			break;

	*nr_steps = nr;
	if (!mm_job_init(&fj->steps.job, MM_JOB_POPULATE, nr * POPULATE_STEP_PAGES))
		return nr == fit ? POPULATE_SERIAL_LIMIT : POPULATE_SERIAL_SPARSE;

	return populate_steps_begin(&fj->steps, policy_at(fj->vma, addr));
}

void uffd_fill_parallel(struct uffd_copy *copy, struct vm_area_struct *vma, unsigned long addr)
{
	unsigned long nr_steps = (copy->dst + copy->len - addr) / POPULATE_STEP_SIZE;
	struct fill_job fj = {
		.steps.job.kind	= "copy",
		.steps.fn	= fill_step,
		.steps.mm	= vma->vm_mm,
		.steps.size	= POPULATE_STEP_SIZE,
		.steps.shift	= PAGE_SHIFT,
		.copy		= copy,
		.vma		= vma,
		.src_mm		= current->mm,
	};
	enum vm_event_item result;
	unsigned long end;

	if (copy->alone || !populate_is_large(nr_steps * POPULATE_STEP_PAGES))
		return;

	copy->alone = true;
	copy->mems_cookie = read_mems_allowed_begin();
	nr_steps = min(nr_steps, MAX_STEPS);
	result = begin_job(&fj, addr, &nr_steps);
	if (result != POPULATE_PARALLEL) {
		populate_count_refusal(result);
		return;
	}

	copy->ready = kzalloc_objs(*copy->ready, nr_steps, GFP_NOWAIT);
	if (copy->ready) {
		copy->nr_ready = nr_steps;
		copy->nr_used = 0;
		end = addr + nr_steps * POPULATE_STEP_SIZE;
		copy->alone = populate_steps_run(&fj.steps, addr, end) < end;
	}
	populate_steps_end(&fj.steps);
}
