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

enum { TRAP_FLAG = 0x100, EVERY_STEP = -1, QUICK_STEPS = 110 };

static struct dl_find_object shim;
static void (*intrude)(void);
static volatile bool stepping;
static volatile int64_t chosen_step, steps, kept_bytes, balance_before, balance_after;

static void on_step(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	void *code = (void *)registers[REG_RIP];

	(void)signal;
	(void)info;
	/* The thread is then outside the allocator, which may therefore be called. */
	if (code >= shim.dlfo_map_start && code < shim.dlfo_map_end) {
		if (chosen_step == EVERY_STEP || steps == chosen_step)
			intrude();
		stepping = stepping && steps != chosen_step;
		steps++;
	}
	registers[REG_EFL] &= ~TRAP_FLAG;
	registers[REG_EFL] |= stepping ? TRAP_FLAG : 0;
}

static void *step(void *block, size_t old_bytes, size_t bytes)
{
	int64_t had = block != NULL, has = bytes > 0;

	/* After a sweep, this makes the call a quick one again. */
	free(malloc(bytes));

	struct counts before = counts_now();

	balance_before = before.bytes;
	balance_after = before.bytes + (int64_t)(bytes - old_bytes);
	steps = kept_bytes = 0;
	stepping = true;
	raise(SIGTRAP);
	if (has) {
		block = had ? realloc(block, bytes) : malloc(bytes);
	} else {
		free(block);
		block = NULL;
	}
	stepping = false;
	check(steps > 0);

	/* An intruder that keeps a byte has made two allocations and a free. */
	check_moved(&before, balance_after - balance_before + kept_bytes, has + 2 * kept_bytes,
		    had + kept_bytes);
	return block;
}

static void step_through_life(size_t bytes)
{
	if (chosen_step != EVERY_STEP)
		step(step(NULL, 0, bytes), bytes, 0);
	step(step(step(step(NULL, 0, bytes), bytes, bytes + 4), bytes + 4, bytes), bytes, 0);
}

/* Sizes for each kind of cell, and one that settles. */
static void step_through_calls(void (*intruder)(void), int64_t when)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };

	check_equal(_dl_find_object(dlsym(RTLD_DEFAULT, "malloc"), &shim), 0);
	check_equal(sigaction(SIGTRAP, &action, NULL), 0);
	intrude = intruder;
	chosen_step = when;
	step_through_life(100);
	step_through_life(3000);
	if (when == EVERY_STEP)
		step_through_life(70000);
}

/* An intrusion may turn the rest of a call to the slow path, so each step also gets one alone. */
static void intrude_everywhere(void (*intruder)(void))
{
	for (int64_t when = 0; when < QUICK_STEPS; when++)
		step_through_calls(intruder, when);
	step_through_calls(intruder, EVERY_STEP);
}

static void allocate(void)
{
	free(malloc(kept_bytes % 2 ? 5000 : 80000));
	check(malloc(1));
	kept_bytes++;
}

static void trim(void)
{
	malloc_trim(0);
}

/* The child sees what it would, had another thread forked at this moment. */
static void fork_here(void)
{
	pid_t child = _Fork();

	if (child == 0) {
		accountd_balance();

		int64_t inherited = own_page()->header.inherited_bytes;

		check_equal(own_page()->header.pid, getpid());
		check_equal(inherited,
			    inherited == balance_before ? balance_before : balance_after);
		_exit(0);
	}
	check_child(child);
}

static void allocating(void)
{
	intrude_everywhere(allocate);
	balance_before = balance_after = counts_now().bytes;
	fork_here();
}

static void trimming(void)
{
	intrude_everywhere(trim);
}

static void forking(void)
{
	accountd_balance();
	step_through_calls(fork_here, EVERY_STEP);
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
