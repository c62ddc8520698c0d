// SPDX-License-Identifier: GPL-2.0-only
/*
 * Random memory calls near every limit, for tests/test_differential.py.
 *
 *   differential compare SEED [ROW]	prints what must be the same with mm_parallel=off
 *   differential sweep SEED [ROW]	the same for writes in order, whose faults may run ahead
 *   differential change SEED [ROW]	changes things during calls, and prints the overshoot
 *
 * Each limit gets walks and a press. A walk is a series of random calls. A press is one call
 * that surely meets the limit. Where a stock kernel does not always meet a limit at the same
 * page, a walk stays just short of it, so that only the last step of a process is inexact.
 *
 * It changes the settings of the whole machine, so it is only for a guest.
 */
#include <string.h>
#include <sys/prctl.h>

#include "diff_calls.h"
#include "diff_changes.h"
#include "diff_figures.h"
#include "diff_limits.h"

#define PMD_PAGES	(PMD / PAGE)
#define WALK_PAGES	(6 * PMD_PAGES)
#define WALK_STEPS	10
#define SWEEPS		3
#define PRESS_PAGES	(9 * PMD_PAGES)

/* Each trial has its own series, so adding a row or running only one changes no other. */
static void seed_trial(unsigned int seed, const char *row, int trial)
{
	for (; *row; row++)
		seed = seed * 31 + *row;
	srandom(seed * 31 + trial);
}

static void begin_trial(const struct limit *limit, size_t nr_pages, bool huge,
			const struct kind *kind)
{
	write_file("/proc/sys/vm/populate_threads", "%zu", draw(2, 3));
	scene_begin(nr_pages, huge);
	if (limit->prepare)
		limit->prepare();
	map_arena(kind);
}

static struct outcome run_near(const struct limit *limit, long room, const struct call *call,
			       const struct kind *kind, size_t first, size_t nr)
{
	struct step step = step_of(call, kind, first, nr);
	struct outcome outcome;

	printf(" %s", call->name);
	if (call->fn == call_mmap || call->traits & ON_FILE)
		printf(" of %s", kind->name);
	printf(" at page %zu+%zu", first, nr);
	scene.next_page = first;
	if (limit->set) {
		printf(" with room for %ld", room);
		limit->set(room);
	}

	outcome = step_run(CALLER, &step);
	if (limit->set)
		limit->set(NO_LIMIT);
	putchar(':');
	return outcome;
}

/* A walk starts by taking memory, so that the other calls find some, and ends by forking it. */
static unsigned int traits_of_step(const struct limit *limit, int number)
{
	if (number == WALK_STEPS)
		return FORKS;
	return number == 1 || !draw(0, 5) ? limit->traits | TAKES : 0;
}

static size_t draw_size(const struct call *call)
{
	if (call->traits & WHOLE)
		return WALK_PAGES;
	if (call->traits & TINY)
		return draw(1, 4);
	return draw(0, 2) ? draw(WALK_PAGES / 2, WALK_PAGES) : draw(1, PMD_PAGES);
}

/* Enough for a file's pages and for copies of them, and for a huge page at either end. */
static long enough_room(const struct limit *limit, size_t nr)
{
	return 2 * (nr + (scene.huge ? 2 * PMD_PAGES : 0)) + limit->slack_pages + KERNEL_PAGES;
}

static void run_walk(const struct limit *limit, int trial)
{
	const struct kind *usual = draw_kind(limit->traits);
	struct slack slack = {};
	bool huge = !draw(0, 2);

	begin_trial(limit, WALK_PAGES, huge, usual);
	for (int i = 1; i <= WALK_STEPS && !scene.ended; i++) {
		const struct kind *kind = draw(0, 3) ? usual : draw_kind(limit->traits);
		const struct call *call = draw_call(traits_of_step(limit, i), kind);
		size_t nr = draw_size(call), first = draw(0, WALK_PAGES - nr);
		long room = limit->slack_pages ? enough_room(limit, nr) : (long)draw(0, 2 * nr);
		struct outcome outcome;

		printf("step %s walk %d.%d in %s%s,", limit->name, trial, i, usual->name,
		       huge ? " with THP" : "");
		outcome = run_near(limit, room, call, kind, first, nr);
		slack.forked |= call->traits & FORKS;
		print_figures(&outcome, &slack);
	}

	scene_end();
}

static void run_press(const struct limit *limit)
{
	const struct kind *kind = draw_kind(limit->traits | (limit->slack_pages ? PARALLEL : 0));
	const struct call *call = draw_call(limit->traits | TAKES, kind);
	struct slack slack = { limit->slack_pages, limit->slack_events };
	size_t nr = draw(3 * PMD_PAGES, limit->slack_pages ? PRESS_PAGES : WALK_PAGES);
	size_t first = draw(0, PRESS_PAGES - nr);
	bool huge = !limit->slack_pages && !draw(0, 2);
	long excess = limit->slack_pages ? draw(SPARE_PAGES * 5 / 8, SPARE_PAGES * 3 / 4) :
					   draw(huge ? PMD_PAGES : 1, nr * 3 / 4);
	struct outcome outcome;

	begin_trial(limit, PRESS_PAGES, huge, kind);
	printf("step %s press in %s%s,", limit->name, kind->name, huge ? " with THP" : "");
	outcome = run_near(limit, nr - excess, call, kind, first, nr);

	/* After it has scanned pinned pages in vain, MGLRU at times frees all the spare ones. */
	if (slack.events && limit->prepare && call->traits & PINS)
		slack = (struct slack) { SPARE_PAGES / 2, SPARE_PAGES / 32 };
	if (slack.pages && call->traits & COPIES)
		slack.contents = (struct step) {
			call->traits & ON_FILE ? count_wrong_writes : count_wrong_copies,
			.file = kind->file, .first = first, .nr = nr,
		};
	print_figures(&outcome, &slack);
	printf("met %s %d\n", limit->name, limit->met(&outcome, nr));
	scene_end();
}

/* Longer than a page that was filled ahead stays unused. */
static void let_unused_pages_go(void)
{
	usleep(800000);
}

/* Where no limit is set, any other call follows while the pages are still unused. */
static void run_sweeps(const struct limit *limit, int trial)
{
	static const struct call sweep = { "sweep", 1, call_sweep, PROT_WRITE };
	const struct kind *kind = draw_kind(limit->traits);
	struct slack slack = { .swept = true };

	begin_trial(limit, WALK_PAGES, false, kind);
	for (int i = 1; i <= SWEEPS && !scene.ended; i++) {
		const struct call *call = draw_call(i == 2 ? FORKS : 0, kind);
		size_t nr = draw(WALK_PAGES / 3, WALK_PAGES), first = draw(0, WALK_PAGES - nr);
		long room = limit->slack_pages ? enough_room(limit, nr) : (long)draw(nr / 2, nr);
		struct outcome outcome;
		bool wrote = false;

		printf("step %s sweep %d.%d in %s,", limit->name, trial, i, kind->name);
		outcome = run_near(limit, room, &sweep, kind, first, nr);
		slack.pages += nr / 16;

		if (!limit->set && !(call->traits & PEEKS)) {
			printf(" swept=%ld", outcome.result);
			nr = draw_size(call);
			first = draw(0, WALK_PAGES - nr);
			outcome = run_near(limit, 0, call, kind, first, nr);
			slack.forked |= call->traits & FORKS;
			wrote = call->traits & ON_FILE && call->traits & COPIES;
		}

		let_unused_pages_go();

		/* Only what is mapped gets hashed, and a write to the file keeps unused pages. */
		if (wrote) {
			struct step map = {
				call_madvise, MADV_POPULATE_READ, .first = first, .nr = nr,
			};

			step_run(CALLER, &map);
		}
		print_figures(&outcome, &slack);
	}

	scene_end();
}

/* Single faults are slow, so by default only these rows get sweeps. */
static bool is_swept(const struct limit *limit)
{
	return !strcmp(limit->name, "none") || limit->set == set_tmpfs_size ||
	       !strcmp(limit->name, "end-of-file");
}

static void sweep(unsigned int seed, const char *row)
{
	for (const struct limit *limit = limits; limit->name; limit++) {
		for (int trial = 1; trial <= limit->nr_walks; trial++) {
			seed_trial(seed, limit->name, -trial);
			if (row ? !strcmp(row, limit->name) : is_swept(limit))
				run_sweeps(limit, trial);
		}
	}
}

static void compare(unsigned int seed, const char *row)
{
	for (const struct limit *limit = limits; limit->name; limit++) {
		if (row && strcmp(row, limit->name))
			continue;

		for (int trial = 1; trial <= limit->nr_walks; trial++) {
			seed_trial(seed, limit->name, trial);
			run_walk(limit, trial);
		}

		seed_trial(seed, limit->name, 0);
		if (limit->met)
			run_press(limit);
	}
}

static void change(unsigned int seed, const char *row)
{
	for (const struct change *change = changes; change->name; change++) {
		seed_trial(seed, change->name, 0);
		if (!row || !strcmp(row, change->name))
			try_change(change);
	}
}

int main(int argc, char **argv)
{
	const char *word = argc == 3 || argc == 4 ? argv[1] : "";
	void (*mode)(unsigned int seed, const char *row) =
		!strcmp(word, "compare") ? compare : !strcmp(word, "sweep") ? sweep :
		!strcmp(word, "change") ? change : NULL;

	if (!mode)
		errx(2, "usage: differential compare|sweep|change SEED [ROW]");

	setlinebuf(stdout);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	run_on(0, 1UL << OBSERVER_CPU);
	figures_init();
	calls_init();
	mode(atoi(argv[2]), argv[3]);
	return 0;
}
