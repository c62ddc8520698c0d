// SPDX-License-Identifier: GPL-2.0-only
/*
 * The calls that the subject makes, and the kinds of memory that it makes them on.
 */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "diff_calls.h"
#include "pinners.h"
#include "uffd.h"

#define PAGE_WORDS	(PAGE / sizeof(long))

/* Single faults are slow, and the same code on both kernels. */
#define MAX_TOUCHES	24

/* What is written and copied. No subject is charged for it, and nothing is mapped beyond it. */
#define DATA		(ARENA - 16 * PMD)
#define DATA_SIZE	(3 * PMD)

static char *start_of(const struct step *step)
{
	return ARENA + step->first * PAGE;
}

static size_t len_of(const struct step *step)
{
	return step->nr * PAGE;
}

long call_mmap(const struct step *step)
{
	return mmap(start_of(step), len_of(step), RW, step->flags | step->arg | MAP_FIXED,
		    step->flags & MAP_ANONYMOUS ? -1 : scene.files[step->file],
		    step->first * PAGE) == MAP_FAILED ? -1 : 0;
}

long call_munmap(const struct step *step)
{
	return munmap(start_of(step), len_of(step));
}

long call_mprotect(const struct step *step)
{
	return mprotect(start_of(step), len_of(step), step->arg);
}

long call_madvise(const struct step *step)
{
	return madvise(start_of(step), len_of(step), step->arg);
}

static long call_mlock(const struct step *step)
{
	return mlock2(start_of(step), len_of(step), step->arg);
}

static long call_munlock(const struct step *step)
{
	return munlock(start_of(step), len_of(step));
}

/* Moves what lies in one half of the arena to the other half. */
static long call_mremap(const struct step *step)
{
	size_t half = scene.nr_pages / 2, left = half - step->first % half;
	size_t len = (step->nr < left ? step->nr : left) * PAGE;

	return mremap(start_of(step), len, len, MREMAP_MAYMOVE | MREMAP_FIXED,
		      ARENA + (step->first + half) % scene.nr_pages * PAGE) == MAP_FAILED ? -1 : 0;
}

static long call_fallocate(const struct step *step)
{
	return fallocate(scene.files[step->file], step->arg, step->first * PAGE, len_of(step));
}

/* The new end is within the range's last page. */
static long call_truncate(const struct step *step)
{
	return ftruncate(scene.files[step->file],
			 (step->first + step->nr) * PAGE - step->dice % PAGE);
}

void calls_init(void)
{
	map_at(DATA, DATA_SIZE, ANON, -1);
	advise(DATA, DATA_SIZE, MADV_HUGEPAGE);
	for (size_t at = 0; at < DATA_SIZE; at += PAGE / 2)
		((long *)(DATA + at))[at % PAGE ? PAGE_WORDS / 2 - 1 : 0] = at + 1;
	if (mprotect(DATA, DATA_SIZE, PROT_READ))
		err(1, "mprotect");
}

/*
 * Returns the bytes that @put has taken, or its error if that was not for want of data.
 * With step->arg, the data starts anywhere, and so may end too soon.
 */
static long put_data(const struct step *step, int fd,
		     long (*put)(int fd, size_t at, const char *from, size_t len))
{
	size_t skipped = step->arg ? step->dice % (DATA_SIZE / 8) * 8 : 0, done = 0;

	while (done < len_of(step)) {
		size_t at = done % DATA_SIZE;
		long result = put(fd, step->first * PAGE + done, DATA + skipped + at,
				  MIN(len_of(step) - done, DATA_SIZE - at));

		if (result < 0)
			return result == -EFAULT && step->arg ? (long)done : result;

		done += result;
		if (step->arg)
			break;
	}
	return done;
}

static long put_by_write(int fd, size_t at, const char *from, size_t len)
{
	long result = pwrite(fd, from, len, at);

	return result < 0 ? -errno : result;
}

static long call_pwrite(const struct step *step)
{
	return put_data(step, scene.files[step->file], put_by_write);
}

static long put_by_copy(int fd, size_t at, const char *from, size_t len)
{
	return uffd_copy(fd, ARENA + at, from, len, 0);
}

static long call_uffd_copy(const struct step *step)
{
	int uffd = uffd_register(start_of(step), len_of(step), UFFDIO_REGISTER_MODE_MISSING);
	long result;

	if (uffd < 0)
		return -1;

	result = put_data(step, uffd, put_by_copy);
	close(uffd);
	return result;
}

/* Reads the range of the disk in, maps it, populates its first half, and evicts what it can. */
static long call_cached(const struct step *step)
{
	static int fd;

	fd = fd ?: open(DISK, O_RDONLY);
	for (size_t at = 0; at < len_of(step); at += 32 * PAGE)
		readahead(fd, step->first * PAGE + at, MIN(len_of(step) - at, 32 * PAGE));

	if (mmap(start_of(step), len_of(step), RW, MAP_PRIVATE | MAP_FIXED, fd,
		 step->first * PAGE) == MAP_FAILED ||
	    madvise(start_of(step), step->nr / 2 * PAGE, MADV_POPULATE_READ))
		return -1;

	return -posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

static sigjmp_buf after_signal;

static void leave_access(int signal)
{
	siglongjmp(after_signal, signal);
}

/* Returns the signal that the access raises, or 0. */
static int access_page(size_t page, const struct step *step)
{
	long *words = (long *)(ARENA + page * PAGE);
	int signal = sigsetjmp(after_signal, false);

	if (signal)
		return signal;

	if (step->arg & PROT_WRITE) {
		__atomic_store_n(words, step->dice + page, __ATOMIC_RELAXED);
		__atomic_store_n(words + PAGE_WORDS - 1, ~page, __ATOMIC_RELAXED);
	} else {
		__atomic_load_n(words, __ATOMIC_RELAXED);
	}
	return 0;
}

/* Stops at the first signal, and returns its number and the page, in decimal digits. */
static long access_pages(const struct step *step, long stride, bool only_present)
{
	struct sigaction action = { .sa_handler = leave_access, .sa_flags = SA_NODEFER };
	long result = 0;

	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
	for (size_t done = 0; done < step->nr && !result; done += labs(stride)) {
		size_t page = step->first + (stride > 0 ? done : step->nr - 1 - done);
		int signal = !only_present || scene.readable[page] ? access_page(page, step) : 0;

		result = signal ? page * 100 + signal : 0;
	}

	action.sa_handler = SIG_DFL;
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
	return result;
}

static long call_touch(const struct step *step)
{
	return access_pages(step, step->nr / MAX_TOUCHES + 1, false);
}

/* One page in each window that a read fault maps. */
static long call_skim(const struct step *step)
{
	return access_pages(step, 16, false);
}

static long call_fill(const struct step *step)
{
	return access_pages(step, 1, true);
}

/* Writes runs of pages in either direction, and leaves gaps between them. */
long call_sweep(const struct step *step)
{
	size_t length = 450 + step->dice % 500, gap = step->dice / 500 % 200;
	struct step run = *step;
	long result = 0;

	for (size_t done = 0; done < step->nr && !result; done += length + gap) {
		run.first = step->first + done;
		run.nr = step->nr - done < length ? step->nr - done : length;
		result = access_pages(&run, (step->dice + done) % 3 ? 1 : -1, false);
	}
	return result;
}

long hash_contents(const struct step *step)
{
	unsigned long hash = 0;

	for (size_t page = step->first; page < step->first + step->nr; page++) {
		const unsigned long *words = (unsigned long *)(ARENA + page * PAGE);

		if (scene.readable[page])
			hash += (words[0] + 3 * words[page % PAGE_WORDS] +
				 5 * words[PAGE_WORDS - 1]) * (2 * page + 1);
	}

	return hash % INT32_MAX;
}

long count_wrong_copies(const struct step *step)
{
	long nr = 0;

	for (size_t at = 0; at < len_of(step); at += PAGE)
		nr += scene.readable[step->first + at / PAGE] &&
		      memcmp(start_of(step) + at, DATA + at % DATA_SIZE, PAGE);
	return nr;
}

long count_wrong_writes(const struct step *step)
{
	size_t len = blocks_of(step->file) * PAGE;
	int fd = scene.files[step->file];
	static char page[PAGE];
	long nr = 0;

	for (size_t at = 0; at < len; at += PAGE)
		nr += pread(fd, page, PAGE, step->first * PAGE + at) != PAGE ||
		      memcmp(page, DATA + at % DATA_SIZE, PAGE);
	return nr;
}

static pid_t child;

static long call_end_child(const struct step *step)
{
	if (child) {
		kill(child, SIGKILL);
		reap(child, true);
	}

	child = 0;
	return 0;
}

/* Returns the hash of what the child sees. The child then shares the pages until it is ended. */
static long call_fork(const struct step *step)
{
	int ends[2];
	long hash;

	call_end_child(step);
	if (pipe(ends))
		err(1, "pipe");

	child = start_child();
	if (!child) {
		hash = hash_contents(step);
		if (write(ends[1], &hash, sizeof(hash)) > 0)
			sleep_forever(NULL);
		_exit(1);
	}

	close(ends[1]);
	if (read(ends[0], &hash, sizeof(hash)) != sizeof(hash))
		errx(1, "the child could not read its memory");
	close(ends[0]);
	return hash;
}

enum { IO_URING, GUP_FAST, GUP_LOCKED };

static const struct pinner *pinned_by;

static long call_unpin(const struct step *step)
{
	if (pinned_by && !pinned_by->unpin())
		err(1, "unpinning");

	pinned_by = NULL;
	return 0;
}

/* The pages stay pinned during the steps that follow. */
static long call_pin(const struct step *step)
{
	static const struct pinner *const pinners[] = {
		[IO_URING] = &io_uring_pinner,
		[GUP_FAST] = &gup_fast_pinner,
		[GUP_LOCKED] = &gup_locked_pinner,
	};

	call_unpin(step);
	if (!pinners[step->arg]->pin(start_of(step), len_of(step)))
		return -1;

	pinned_by = pinners[step->arg];
	return 0;
}

static const struct call calls[] = {
	{ "mmap",		3, call_mmap },
	{ "MAP_POPULATE",	3, call_mmap, MAP_POPULATE, TAKES },
	{ "MAP_LOCKED",		1, call_mmap, MAP_LOCKED, TAKES | LOCKS },
	{ "POPULATE_READ",	2, call_madvise, MADV_POPULATE_READ },
	{ "POPULATE_WRITE",	5, call_madvise, MADV_POPULATE_WRITE, TAKES | MAPPED | YIELDS },
	{ "mlock",		2, call_mlock, 0, TAKES | MAPPED | LOCKS },
	{ "MLOCK_ONFAULT",	1, call_mlock, MLOCK_ONFAULT },
	{ "munlock",		1, call_munlock },
	{ "read",		1, call_touch, PROT_READ },
	{ "skim",		2, call_skim, PROT_READ },
	{ "write",		2, call_touch, PROT_WRITE },
	{ "fill",		4, call_fill, PROT_WRITE, PEEKS },
	{ "munmap",		1, call_munmap },
	{ "DONTNEED",		3, call_madvise, MADV_DONTNEED },
	{ "FREE",		1, call_madvise, MADV_FREE },
	{ "REMOVE",		1, call_madvise, MADV_REMOVE },
	{ "GUARD_INSTALL",	2, call_madvise, MADV_GUARD_INSTALL, TINY },
	{ "GUARD_REMOVE",	1, call_madvise, MADV_GUARD_REMOVE },
	{ "PROT_NONE",		1, call_mprotect, PROT_NONE, TINY },
	{ "PROT_READ",		1, call_mprotect, PROT_READ },
	{ "PROT_WRITE",		1, call_mprotect, RW },
	{ "mremap",		1, call_mremap },
	{ "fork",		2, call_fork, 0, WHOLE | FORKS },
	{ "end-child",		1, call_end_child, 0, WHOLE },
	{ "fallocate",		3, call_fallocate, 0, TAKES | ON_FILE },
	{ "punch",		2, call_fallocate, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				   ON_FILE },
	{ "truncate",		2, call_truncate, 0, ON_FILE },
	{ "pwrite",		3, call_pwrite, false, TAKES | ON_FILE | COPIES },
	{ "pwrite-short",	1, call_pwrite, true, ON_FILE | COPIES },
	{ "UFFDIO_COPY",	4, call_uffd_copy, false, TAKES | MAPPED | COPIES | PEEKS },
	{ "UFFDIO_COPY-short",	1, call_uffd_copy, true, PEEKS },
	{ "cached",		3, call_cached },
	{ "pin-io_uring",	2, call_pin, IO_URING, TAKES | MAPPED | PINS | LOCKS },
	{ "pin-fast",		1, call_pin, GUP_FAST, TAKES | MAPPED | PINS },
	{ "pin-locked",		1, call_pin, GUP_LOCKED, TAKES | MAPPED | PINS },
	{ "unpin",		1, call_unpin, 0, WHOLE },
};

static const struct kind kinds[] = {
	{ "anon",		ANON, NO_FILE, NUMBERED | PARALLEL },
	{ "shared-anon",	MAP_SHARED | MAP_ANONYMOUS, NO_FILE, PARALLEL },
	{ "memfd",		MAP_SHARED, MEMFD, IN_FILE | PARALLEL },
	{ "private-memfd",	MAP_PRIVATE, MEMFD },
	{ "tmpfs",		MAP_SHARED, TMPFS, IN_FILE | SIZED | NUMBERED | PARALLEL },
	{ "quota-tmpfs",	MAP_SHARED, QUOTA_TMPFS, IN_FILE | QUOTA | NUMBERED },
};

const struct kind *draw_kind(unsigned int traits)
{
	for (;;) {
		/* Private anonymous memory comes first, and three times as often as the others. */
		size_t lot = draw(0, ARRAY_SIZE(kinds) + 1);
		const struct kind *kind = &kinds[lot < ARRAY_SIZE(kinds) ? lot : 0];

		if (!(traits & ~CALL_TRAITS & ~kind->traits))
			return kind;
	}
}

const struct call *draw_call(unsigned int traits, const struct kind *kind)
{
	unsigned int total = 0;
	const struct call *chosen = NULL;

	for (const struct call *call = calls; call < calls + ARRAY_SIZE(calls); call++) {
		if (traits & CALL_TRAITS & ~call->traits ||
		    (call->traits & ON_FILE && kind->file == NO_FILE))
			continue;

		total += call->weight;
		if (draw(1, total) <= call->weight)
			chosen = call;
	}

	if (!chosen)
		errx(1, "no call on %s has the traits %#x", kind->name, traits);
	return chosen;
}

struct step step_of(const struct call *call, const struct kind *kind, size_t first, size_t nr)
{
	return (struct step) { call->fn, call->arg, kind->flags, kind->file, first, nr, random() };
}

void map_arena(const struct kind *kind)
{
	step_must(CALLER,
		  &(struct step) { call_mmap, 0, kind->flags, kind->file, 0, scene.nr_pages });
}
