/*
 * stepped: runs calls one instruction at a time, and after each of the shim's does something that
 * could happen just there. Only x86-64 lets a program step itself.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <ucontext.h>

#include "accountd.h"
#include "check.h"

#ifdef __x86_64__

enum { TRAP_FLAG = 0x100 };

static struct dl_find_object shim;
static void (*intrude)(void);
static volatile bool stepping;
static volatile int64_t intrusions, kept_bytes, balance_before, balance_after;

static void on_step(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	void *code = (void *)registers[REG_RIP];

	(void)signal;
	(void)info;
	registers[REG_EFL] &= ~TRAP_FLAG;
	registers[REG_EFL] |= stepping ? TRAP_FLAG : 0;
	/* The thread is then outside the allocator, which may therefore be called. */
	if (code >= shim.dlfo_map_start && code < shim.dlfo_map_end) {
		intrude();
		intrusions++;
	}
}

static void *step(void *block, size_t old_bytes, size_t bytes)
{
	int64_t had = block != NULL, has = bytes > 0;
	struct counts before = counts_now();

	balance_before = before.bytes;
	balance_after = before.bytes + (int64_t)(bytes - old_bytes);
	intrusions = kept_bytes = 0;
	stepping = true;
	raise(SIGTRAP);
	if (has) {
		block = had ? realloc(block, bytes) : malloc(bytes);
	} else {
		free(block);
		block = NULL;
	}
	stepping = false;
	check(intrusions > 10);

	/* An intruder that keeps a byte has made two allocations and a free. */
	check_moved(&before, balance_after - balance_before + kept_bytes, has + 2 * kept_bytes,
		    had + kept_bytes);
	return block;
}

/* Sizes for each kind of cell, and one that settles. */
static void step_through_calls(void (*intruder)(void))
{
	static const size_t sizes[] = { 100, 3000, 70000 };
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };

	check_equal(_dl_find_object(dlsym(RTLD_DEFAULT, "malloc"), &shim), 0);
	check_equal(sigaction(SIGTRAP, &action, NULL), 0);
	intrude = intruder;
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		size_t bytes = sizes[i];

		free(malloc(bytes));
		step(step(step(step(NULL, 0, bytes), bytes, bytes + 4), bytes + 4, bytes), bytes, 0);
	}
}

static void allocate(void)
{
	free(malloc(5000));
	check(malloc(1));
	kept_bytes++;
}

static void allocating(void)
{
	step_through_calls(allocate);
}

static void trim(void)
{
	malloc_trim(0);
}

static void trimming(void)
{
	step_through_calls(trim);
}

/* The child sees what it would, had another thread forked at this moment. */
static void fork_here(void)
{
	pid_t child = _Fork();

	if (child == 0) {
		accountd_balance();

		int64_t inherited = own_page()->header.inherited_bytes;

		check_equal(own_page()->header.pid, getpid());
		check_equal(inherited, inherited == balance_before ? balance_before : balance_after);
		_exit(0);
	}
	check_child(child);
}

static void forking(void)
{
	accountd_balance();
	step_through_calls(fork_here);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "allocating", allocating },
		{ "trimming", trimming },
		{ "forking", forking },
	};

	return run_scenario(scenarios, COUNT_OF(scenarios), argc > 1 ? argv[1] : NULL);
}

#else

int main(void)
{
	return 1;
}

#endif
