// SPDX-License-Identifier: GPL-2.0-only
/*
 * Allocate and charge up to hundreds of small folios, and put them on the LRU.
 *
 * The first folio of a run goes through the functions that a single one does,
 * and the others are made like it. The shared locks and counters are then
 * touched once for a run instead of once a folio.
 */
#include <linux/cpuset.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/swap.h>
#include <trace/events/pagemap.h>

#include "../swap.h"
#include "alloc.h"

#ifdef CONFIG_NUMA

/* After how many pages the policy names the same node again, or 0 if that is not known. */
static unsigned int policy_stride(struct mempolicy *policy)
{
	if (policy->mode == MPOL_WEIGHTED_INTERLEAVE)
		return 0;

	/* If a cpuset is rebinding it, single faults could use either set of nodes too. */
	return policy->mode == MPOL_INTERLEAVE ? data_race(nodes_weight(policy->nodes)) : 1;
}

static unsigned int alloc_run_tail(struct folio **folios, unsigned int nr, unsigned int stride,
				   gfp_t gfp, struct mempolicy *policy, pgoff_t ilx)
{
	int nid = numa_node_id();
	nodemask_t *nodes = policy_nodemask(gfp, policy, ilx, &nid);
	struct zone *preferred;

	preferred = zonelist_zone(first_zones_zonelist(node_zonelist(nid, gfp),
						       gfp_zone(current_gfp_context(gfp)),
						       nodes ?: &cpuset_current_mems_allowed));
	if (!preferred)
		return 1;

	/* Single faults would reclaim on the first node, and not take another's memory. */
	if (!gfpflags_allow_blocking(gfp) && node_reclaim_enabled() &&
	    folio_nid(folios[0]) != zone_to_nid(preferred))
		return 0;

	nr = alloc_more_folios(folios, nr, stride, gfp, preferred);
	if (policy->mode == MPOL_INTERLEAVE && static_branch_likely(&vm_numa_stat_key) &&
	    folio_nid(folios[0]) == nid)
		__count_numa_events(folio_zone(folios[0]), NUMA_INTERLEAVE_HIT, nr - 1);
	return nr;
}

#else

static unsigned int policy_stride(struct mempolicy *policy)
{
	return 1;
}

static unsigned int alloc_run_tail(struct folio **folios, unsigned int nr, unsigned int stride,
				   gfp_t gfp, struct mempolicy *policy, pgoff_t ilx)
{
	return alloc_more_folios(folios, nr, stride, gfp, folio_zone(folios[0]));
}

#endif /* CONFIG_NUMA */

/* Returns how many folios of the run are allocated. */
static unsigned int alloc_run(struct new_folios *new, unsigned int run, gfp_t gfp,
			      struct mempolicy *policy, pgoff_t ilx)
{
	struct folio **folios = new->folios + run;
	unsigned int nr = new_folios_in_run(new, run);

	/* Only a single page may call the OOM killer. Reclaim passes the flags on to others. */
	folios[0] = folio_alloc_mpol((gfp & ~__GFP_SKIP_ZERO) | __GFP_NORETRY | __GFP_NOWARN, 0,
				     policy, ilx + run, numa_node_id());
	if (!folios[0])
		return 0;

	folio_throttle_swaprate(folios[0], gfp);
	return alloc_run_tail(folios, nr, new->stride, gfp, policy, ilx + run);
}

/**
 * new_folios_alloc - allocate small folios for a range
 * @nr: How many are wanted, at most POPULATE_STEP_PAGES.
 * @gfp: As for one of them.
 * @policy: The memory policy of the whole range.
 * @ilx: The interleave index of its first page.
 * @mm: As for new_folios_charge(), which must follow.
 *
 * Return: Folios for a leading part of the range, or NULL. Single allocations may
 * yet succeed, and it is for them to report an error.
 */
struct new_folios *new_folios_alloc(unsigned int nr, gfp_t gfp, struct mempolicy *policy,
				    pgoff_t ilx, struct mm_struct *mm)
{
	unsigned int stride = policy_stride(policy);
	struct new_folios *new;

	nr = umin(nr, headroom_share(memcg_room(mm)));
	if (!stride || nr < stride * BATCH_MIN_PAGES)
		return NULL;

	new = kzalloc_flex(*new, folios, nr, GFP_NOWAIT);
	if (!new)
		return NULL;

	new->nr_allocated = nr;
	new->nr = nr;
	new->stride = stride;
	for (unsigned int run = 0; run < new_folios_nr_runs(new); run++) {
		unsigned int got = alloc_run(new, run, gfp, policy, ilx);

		new->nr = min(new->nr, run + got * stride);
	}

	/* Zeroing is the longest part of a batch, and the rest holds locks. */
	cond_resched();
	if (new->nr)
		return new;

	new_folios_done(new, BATCH_POPULATED);
	return NULL;
}

/**
 * new_folios_charge - charge the folios, and give up those that come near a limit
 * @new: The folios.
 * @mm: As for mem_cgroup_charge().
 *
 * Context: Under the lock that keeps their places empty. Threads that charged
 * for the same places could get a process killed for memory that it never has.
 */
void new_folios_charge(struct new_folios *new, struct mm_struct *mm)
{
	if (!IS_ENABLED(CONFIG_MEMCG) || mem_cgroup_disabled())
		return;

	new->nr = umin(new->nr, headroom_share(memcg_room(mm)));
	for (unsigned int run = 0; run < new_folios_nr_runs(new); run++)
		if (!mem_cgroup_charge_run(new->folios + run, new_folios_in_run(new, run),
					   new->stride, mm))
			new->nr = 0;
}

/* What adding a folio to the LRU and marking it as accessed may set. */
#define LRU_FLAGS	(LRU_GEN_MASK | LRU_REFS_MASK | BIT(PG_referenced) | BIT(PG_workingset) | \
			 BIT(PG_active) | BIT(PG_unevictable) | BIT(PG_mlocked))

static void add_one_to_lru(struct folio *folio, struct vm_area_struct *vma, bool accessed)
{
	if (vma)
		folio_add_lru_vma(folio, vma);
	else
		folio_add_lru(folio);
	if (accessed)
		folio_mark_accessed(folio);
}

/* Put the others beside the first. Returns false if that is on no list at the moment. */
static bool follow_onto_lru(struct folio **folios, unsigned int nr, unsigned int stride)
{
	struct folio *first = folios[0], **end = folios + nr * stride;
	bool in_cache = !folio_test_anon(first);
	unsigned long flags, irq_flags;
	struct lruvec *lruvec;
	LIST_HEAD(others);

	for (struct folio **folio = folios + stride; folio < end; folio += stride)
		list_add(&(*folio)->lru, &others);

	/* Whoever isolates the first from now on waits for this lock before it moves it. */
	lruvec = folio_lruvec_lock_irqsave(first, &irq_flags);
	flags = flags_of(first) & (LRU_FLAGS | BIT(PG_lru));
	if (!(flags & BIT(PG_lru))) {
		lruvec_unlock_irqrestore(lruvec, irq_flags);
		return false;
	}

	lruvec_count_pages(lruvec, first, nr - 1);
	if (flags & BIT(PG_unevictable)) {
		__count_vm_events(UNEVICTABLE_PGCULLED, nr - 1);
		for (struct folio **folio = folios + stride; folio < end; folio += stride)
			(*folio)->mlock_count = first->mlock_count;
	} else {
		list_splice_tail(&others, &first->lru);
	}

	if (flags & BIT(PG_mlocked)) {
		zone_stat_mod_folio(first, NR_MLOCK, nr - 1);
		__count_vm_events(UNEVICTABLE_PGMLOCKED, nr - 1);
	}

	/*
	 * Whoever finds a folio in the page cache can wait for it, which sets a flag. PFN
	 * walkers mark an anonymous one only once they see PG_lru, so one store does for that.
	 */
	for (struct folio **folio = folios + stride; folio < end; folio += stride) {
		unsigned long *word = flags_word(&(*folio)->page);

		if (in_cache)
			set_mask_bits(word, 0, flags);
		else
			WRITE_ONCE(*word, *word | flags);
		trace_mm_lru_insertion(*folio);
	}

	lruvec_unlock_irqrestore(lruvec, irq_flags);
	return true;
}

/* For folio_add_lru(), which treats the folio of a fault differently. */
static void set_in_fault(struct vm_area_struct *vma, bool in_fault)
{
#ifdef CONFIG_LRU_GEN
	if (vma)
		current->in_lru_fault = in_fault && vma_has_recency(vma);
#endif
}

/**
 * new_folios_add_lru - add the folios to the LRU
 * @new: They have their mapping, and no page table entry yet.
 * @vma: The VMA in which they are faulted in, or NULL.
 * @accessed: Then do what folio_mark_accessed() does.
 */
void new_folios_add_lru(struct new_folios *new, struct vm_area_struct *vma, bool accessed)
{
	set_in_fault(vma, true);
	for (unsigned int run = 0; run < new_folios_nr_runs(new); run++)
		add_one_to_lru(new->folios[run], vma, accessed);
	lru_add_drain();

	for (unsigned int run = 0; run < new_folios_nr_runs(new); run++) {
		if (follow_onto_lru(new->folios + run, new_folios_in_run(new, run), new->stride))
			continue;

		for (unsigned int i = run + new->stride; i < new->nr; i += new->stride)
			add_one_to_lru(new->folios[i], vma, accessed);
	}
	set_in_fault(vma, false);
}

/* Free the folios that were given up, and count the others. Their references are the caller's. */
unsigned int new_folios_done(struct new_folios *new, enum vm_event_item counter)
{
	unsigned int nr = new->nr;

	for (unsigned int i = nr; i < new->nr_allocated; i++)
		if (new->folios[i])
			folio_put(new->folios[i]);
	count_vm_events(counter, nr);
	kfree(new);
	return nr;
}
