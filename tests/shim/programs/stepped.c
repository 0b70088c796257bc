/*
 * stepped: runs calls one instruction at a time, and after each of the shim's does something that
 * could happen just there. Only x86-64 lets a program step itself.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include "accountd.h"
#include "check.h"

#ifdef __x86_64__

enum { TRAP_FLAG = 0x100, EVERY_STEP = -1, FAST_STEPS = 110, FIRST_STEPS = 250 };

static struct dl_find_object shim;
static void *madvise_hook;
static greg_t hook_stack; /* while an allocator is calling that */
static void (*intrude)(void);
static volatile bool stepping;
static volatile int64_t chosen_step, steps, kept_bytes, balance_before, balance_after;

static void on_step(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	void *code = (void *)registers[REG_RIP];

	(void)signal;
	(void)info;
	if (code == madvise_hook)
		hook_stack = registers[REG_RSP];
	else if (registers[REG_RSP] > hook_stack)
		hook_stack = 0;
	/* The thread is then outside the allocator, which may therefore be called. */
	if (!hook_stack && code >= shim.dlfo_map_start && code < shim.dlfo_map_end) {
		if (chosen_step == EVERY_STEP || steps == chosen_step)
			intrude();
		stepping = stepping && steps != chosen_step;
		steps++;
	}
	registers[REG_EFL] &= ~TRAP_FLAG;
	registers[REG_EFL] |= stepping ? TRAP_FLAG : 0;
}

static void start_stepping(void)
{
	steps = kept_bytes = 0;
	stepping = true;
	raise(SIGTRAP);
}

static void *step(void *block, size_t old_bytes, size_t bytes)
{
	int64_t had = block != NULL, has = bytes > 0;

	/* After a reclaim, this puts the call back on the fast path. */
	free(malloc(bytes));

	struct counts before = counts_now();

	balance_before = before.bytes;
	balance_after = before.bytes + (int64_t)(bytes - old_bytes);
	start_stepping();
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

static void prepare(void (*intruder)(void), int64_t when)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };

	check_equal(_dl_find_object(dlsym(RTLD_DEFAULT, "malloc"), &shim), 0);
	check_equal(sigaction(SIGTRAP, &action, NULL), 0);
	madvise_hook = dlsym(RTLD_DEFAULT, "madvise");
	intrude = intruder;
	chosen_step = when;
}

/* Sizes for each kind of cell, and one that settles. */
static void step_through_calls(void (*intruder)(void), int64_t when)
{
	prepare(intruder, when);
	step_through_life(100);
	step_through_life(3000);
	if (when == EVERY_STEP)
		step_through_life(70000);
}

/* An intrusion may turn the rest of a call to the slow path, so each step also gets one alone. */
static void intrude_everywhere(void (*intruder)(void))
{
	for (int64_t when = 0; when < FAST_STEPS; when++)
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

		int64_t inherited = own_segment()->header.inherited_bytes;

		check_equal(own_segment()->header.pid, getpid());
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

static void allocate_once(void)
{
	free(malloc(10));
}

static void *call_first(void *unused)
{
	/* Past the shim, so that the allocator's own start for this thread need not be stepped. */
	check(((void *(*)(size_t))own_segment()->header.next_malloc)(100));
	start_stepping();

	void *block = malloc(100);

	stepping = false;
	free(block);
	return unused;
}

static void first_call(void)
{
	prepare(allocate_once, 0);
	pthread_join(start_thread(call_first, NULL), NULL);
	for (int64_t when = 0; when < FIRST_STEPS; when++) {
		struct counts counts = counts_now();

		prepare(allocate_once, when);
		pthread_join(start_thread(call_first, NULL), NULL);
		check_moved(&counts, 0, 2, 2);
	}
}

/* Enough to wrap a flow that nothing looked after. */
static void check_exact_from_here(void)
{
	enum { CALLS = 50000, BYTES = 12000 };
	struct counts counts = counts_now();

	for (int i = 0; i < CALLS; i++)
		free(malloc(BYTES));
	check_moved(&counts, 0, CALLS, CALLS);
}

static sigjmp_buf landing;

static void jump(void)
{
	siglongjmp(landing, 1);
}

static void jumping(void)
{
	for (volatile int64_t when = 0; when < FAST_STEPS / 2; when += 5) {
		free(malloc(100));
		prepare(jump, when);
		if (!sigsetjmp(landing, true)) {
			start_stepping();
			check(malloc(100));
		}
		stepping = false;
		check_exact_from_here();
	}
}

static bool resumed;

static void fork_and_resume(void)
{
	pid_t child = resumed || steps % 7 ? -1 : _Fork();

	if (child > 0)
		check_child(child);
	if (child == 0) {
		resumed = true;
		stepping = false;
		accountd_balance();
	}
}

/* Each child returns from the handler, to the middle of its parent's call. */
static void resuming(void)
{
	accountd_balance();
	free(malloc(100));
	prepare(fork_and_resume, EVERY_STEP);
	start_stepping();
	free(malloc(100));
	stepping = false;
	if (resumed) {
		struct counts counts = counts_now();

		free(malloc(100));
		check(malloc(200));
		check_moved(&counts, 200, 2, 1);
		_exit(0);
	}
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "allocating", allocating }, { "trimming", trimming }, { "forking", forking },
		{ "first-call", first_call }, { "jumping", jumping },	{ "resuming", resuming },
	};

	return run_scenario(scenarios, COUNT_OF(scenarios), argc > 1 ? argv[1] : NULL);
}

#else

int main(void)
{
	return 1;
}

#endif
