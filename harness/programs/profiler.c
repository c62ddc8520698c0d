// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that counts the instructions of an x86 guest, by block, by CPU
 * and by spinlock held, on an unmodified kernel. With CPUs on threads of their own,
 * leave out the arguments for locks; only the counts by CPU are then right. If
 * they take turns, all but those and the lengths of holds are.
 *
 * Its arguments are addresses: it counts from "open" to "close", and spinlocks
 * are taken and released between "lock_start" and "lock_end". A "mark" closes an
 * open window and opens the next. Each time that a window closes, it prints these
 * lines to standard output:
 *
 *   window
 *   end ADDRESS
 *   block ADDRESS RUNS INSTRUCTIONS ATOMICS
 *   cpu NUMBER INSTRUCTIONS
 *   hold LOCK CALLER LOCKER HOLDS INSTRUCTIONS LONGEST
 */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What versions 1 to 4 of the interface share. Debian's QEMU lacks its header. */
int qemu_plugin_version = PLUGIN_VERSION;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*fn)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *tb, void (*fn)(unsigned int, void *),
					  int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(void *insn,
				      void (*fn)(unsigned int, uint32_t, uint64_t, void *),
				      int flags, int access, void *data);
size_t qemu_plugin_tb_n_insns(const void *tb);
uint64_t qemu_plugin_tb_vaddr(const void *tb);
void *qemu_plugin_tb_get_insn(const void *tb, size_t index);
void *qemu_plugin_insn_haddr(const void *insn);
uint64_t qemu_plugin_insn_vaddr(const void *insn);
size_t qemu_plugin_insn_size(const void *insn);
#define NO_REGISTERS	0
#define ANY_ACCESS	3

#define PAGE		4096
#define KERNEL_TEXT	0xffffffff80000000

#define NR_SITES	65536
#define MAX_HELD	16
#define MAX_CPUS	64
#define MAX_MARKS	16

struct block {
	uint64_t address, length, atomics, runs;
	bool is_mark;
	struct block *next;
};

/* One lock, taken from one place by one of the locking functions. */
struct site {
	uint64_t lock, caller, locker, holds, instructions, longest;
};

static uint64_t open_at, close_at, lock_start, lock_end;
static uint64_t marks[MAX_MARKS];
static unsigned int nr_marks;
static struct block *blocks;
static struct site sites[NR_SITES];
static unsigned int nr_sites;
static bool counting;
static uint64_t clock_now, caller;

static struct {
	_Alignas(64) uint64_t instructions;
} by_cpu[MAX_CPUS];

static struct hold {
	uint64_t lock, caller, locker, since;
} held[MAX_HELD];

static bool in_lock_text(uint64_t address)
{
	return address >= lock_start && address < lock_end;
}

static void report(uint64_t end)
{
	printf("window\nend %" PRIu64 "\n", end);
	for (struct block *block = blocks; block; block = block->next) {
		if (block->runs)
			printf("block %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
			       block->address, block->runs, block->runs * block->length,
			       block->runs * block->atomics);
		block->runs = 0;
	}

	for (int cpu = 0; cpu < MAX_CPUS; cpu++)
		if (by_cpu[cpu].instructions)
			printf("cpu %d %" PRIu64 "\n", cpu, by_cpu[cpu].instructions);

	for (struct site *site = sites; site < sites + NR_SITES; site++)
		if (site->lock)
			printf("hold %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64
			       " %" PRIu64 "\n", site->lock, site->caller, site->locker,
			       site->holds, site->instructions, site->longest);

	memset(by_cpu, 0, sizeof(by_cpu));
	memset(sites, 0, sizeof(sites));
	memset(held, 0, sizeof(held));
	nr_sites = 0;
}

static void on_block(unsigned int cpu, void *data)
{
	struct block *block = data;

	if (block->address == open_at) {
		counting = true;
	} else if (counting && (block->address == close_at || block->is_mark)) {
		counting = block->is_mark;
		report(block->address);
	}
	if (!counting)
		return;

	block->runs++;
	by_cpu[cpu % MAX_CPUS].instructions += block->length;
	clock_now += block->length;
	if (!in_lock_text(block->address))
		caller = block->address;
}

static struct hold *find_hold(uint64_t lock)
{
	for (int i = 0; i < MAX_HELD; i++)
		if (held[i].lock == lock)
			return &held[i];
	return NULL;
}

static void on_acquire(unsigned int cpu, uint32_t info, uint64_t lock, void *data)
{
	struct hold *hold;

	if (!counting)
		return;

	/* Some locks are released inline, unseen. Those make way when it is full. */
	hold = find_hold(lock) ?: find_hold(0);
	if (!hold) {
		hold = held;
		for (int i = 1; i < MAX_HELD; i++)
			if (held[i].since < hold->since)
				hold = &held[i];
	}
	*hold = (struct hold) { lock, caller, *(uint64_t *)data, clock_now };
}

static void on_release(unsigned int cpu, uint32_t info, uint64_t lock, void *data)
{
	struct hold *hold = counting ? find_hold(lock) : NULL;
	struct site *site;
	uint64_t slot, length;

	if (!hold)
		return;

	slot = (lock ^ hold->caller) * 0x9e3779b97f4a7c15 >> 48;
	for (site = &sites[slot]; site->lock; site = &sites[++slot % NR_SITES])
		if (site->lock == lock && site->caller == hold->caller)
			break;
	if (!site->lock && ++nr_sites == NR_SITES)
		errx(1, "the profiler has seen too many locks");

	length = clock_now - hold->since;
	site->lock = lock;
	site->caller = hold->caller;
	site->locker = hold->locker;
	site->holds++;
	site->instructions += length;
	if (length > site->longest)
		site->longest = length;
	hold->lock = 0;
}

/* NULL if it runs into a program's next page, which may be anywhere in the host's memory. */
static const unsigned char *code_of(void *insn)
{
	uint64_t address = qemu_plugin_insn_vaddr(insn);

	if (address < KERNEL_TEXT && address % PAGE + qemu_plugin_insn_size(insn) > PAGE)
		return NULL;
	return qemu_plugin_insn_haddr(insn);
}

static void watch_lock_instruction(struct block *block, void *insn)
{
	const unsigned char *code = code_of(insn);
	size_t size = qemu_plugin_insn_size(insn);

	/* A 32-bit cmpxchg takes a spinlock, and storing a zero byte releases it. */
	if (size >= 4 && code[size - 3] == 0x0f && code[size - 2] == 0xb1)
		qemu_plugin_register_vcpu_mem_cb(insn, on_acquire, NO_REGISTERS, ANY_ACCESS,
						 &block->address);
	else if (size == 3 && code[0] == 0xc6 && !code[2])
		qemu_plugin_register_vcpu_mem_cb(insn, on_release, NO_REGISTERS, ANY_ACCESS, NULL);
}

static void on_repeat(unsigned int cpu, uint32_t info, uint64_t address, void *data)
{
	if (counting)
		by_cpu[cpu % MAX_CPUS].instructions++;
}

/*
 * With -icount, each repeat of a "rep stos" runs its block again. Without it they may
 * not, and zeroing would seem to be free.
 */
static void count_repeats(struct block *block, void *insn)
{
	const unsigned char *code = code_of(insn);
	size_t size = qemu_plugin_insn_size(insn);

	if (code && size <= 3 && code[0] == 0xf3 && (code[size - 1] | 1) == 0xab) {
		qemu_plugin_register_vcpu_mem_cb(insn, on_repeat, NO_REGISTERS, ANY_ACCESS, NULL);
		block->length--;
	}
}

/* A lock prefix, or an xchg with memory, which needs none. */
static bool is_atomic(void *insn)
{
	const unsigned char *code = code_of(insn);

	if (!code)
		return false;

	while (*code == 0x66 || *code == 0x65 || (*code & 0xf0) == 0x40)
		code++;
	return *code == 0xf0 || ((*code | 1) == 0x87 && code[1] < 0xc0);
}

static void on_translate(uint64_t id, void *tb)
{
	struct block *block = malloc(sizeof(*block));

	if (!block)
		err(1, "malloc");
	*block = (struct block) { .address = qemu_plugin_tb_vaddr(tb),
				  .length = qemu_plugin_tb_n_insns(tb), .next = blocks };
	blocks = block;
	for (unsigned int i = 0; i < nr_marks; i++)
		block->is_mark |= block->address == marks[i];
	for (size_t i = 0; i < block->length; i++)
		block->atomics += is_atomic(qemu_plugin_tb_get_insn(tb, i));
	qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, NO_REGISTERS, block);

	for (size_t i = 0; !lock_end && i < qemu_plugin_tb_n_insns(tb); i++)
		count_repeats(block, qemu_plugin_tb_get_insn(tb, i));

	for (size_t i = 0; in_lock_text(block->address) && i < block->length; i++)
		watch_lock_instruction(block, qemu_plugin_tb_get_insn(tb, i));
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	for (int i = 0; i < argc; i++) {
		if (nr_marks < MAX_MARKS &&
		    sscanf(argv[i], "mark=%" SCNu64, &marks[nr_marks]) == 1)
			nr_marks++;
		else if (sscanf(argv[i], "open=%" SCNu64, &open_at) != 1 &&
			 sscanf(argv[i], "close=%" SCNu64, &close_at) != 1 &&
			 sscanf(argv[i], "lock_start=%" SCNu64, &lock_start) != 1 &&
			 sscanf(argv[i], "lock_end=%" SCNu64, &lock_end) != 1)
			return -1;
	}

	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
	return 0;
}
