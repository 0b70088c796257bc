/* stacks SCENARIO: allocations from places where taking a stack is delicate. Run at --sample 1. */
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <ucontext.h>

#include "accountd.h"
#include "check.h"

enum { STACK_BYTES = 64 << 10 };

static const volatile struct format_stack *newest_stack(void)
{
	const volatile struct format_region *region =
		&own_segment()->header.regions[FORMAT_REGION_STACKS];
	const char *at = (const char *)(region->window & ~(uint64_t)FORMAT_WINDOW_ORDER_MASK);
	const char *end = at + region->used_bytes;
	const struct format_stack *stack = NULL;

	for (; at < end; at += sizeof(*stack) + stack->depth * sizeof(uint64_t))
		stack = (const void *)at;
	return stack;
}

/* The shim's stack must be what libgcc finds, but for the call that each is taken from. */
__attribute__((noinline)) static void compare_with_libgcc(void)
{
	void *frames[FORMAT_FRAMES];
	int depth = backtrace(frames, FORMAT_FRAMES);
	struct counts counts = counts_now();

	check(malloc(123));
	check_moved(&counts, 123, 1, 0);

	const volatile struct format_stack *stack = newest_stack();

	check_equal(stack->depth, depth);
	for (int i = 1; i < depth; i++)
		check(stack->frames[i] - (uintptr_t)frames[i] <= 1);
}

static int compare_in_sort(const void *one, const void *other)
{
	compare_with_libgcc();
	return one != other;
}

static int compare_in_loader(struct dl_phdr_info *object, size_t bytes, void *unused)
{
	compare_with_libgcc();
	return object && bytes && !unused;
}

static ssize_t compare_in_stdio(void *unused, const char *text, size_t bytes)
{
	compare_with_libgcc();
	return !unused && text ? (ssize_t)bytes : 0;
}

static void inside_libc(void)
{
	FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = compare_in_stdio });

	qsort((int[]){ 2, 1 }, 2, sizeof(int), compare_in_sort);
	dl_iterate_phdr(compare_in_loader, NULL);
	fprintf(stream, "text");
	fflush(NULL);
}

/* Its frame is large, realigned and of a size that only shows at run time. */
/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static int descend(int levels)
{
	_Alignas(256) volatile char aligned[20000];
	volatile char *varying = __builtin_alloca(levels + 1);

	aligned[0] = varying[0] = 0;
	if (levels == 0)
		compare_with_libgcc();
	return (levels > 0 ? descend(levels - 1) : 0) + aligned[0] + varying[0];
}

static void odd_frames(void)
{
	descend(3);
	descend(100);
}

static void *compare_in_thread(void *unused)
{
	compare_with_libgcc();
	return unused;
}

/* With a page above it that faults, as one has when stacks are mapped side by side. */
static stack_t fenced_stack(void)
{
	char *start = mmap(NULL, 2 * STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	check_equal(mprotect(start, STACK_BYTES, PROT_READ | PROT_WRITE), 0);
	return (stack_t){ .ss_sp = start, .ss_size = STACK_BYTES };
}

static void compare_in_handler(int number)
{
	if (number)
		compare_with_libgcc(); /* NOLINT: raise() interrupts nothing */
}

static void other_stacks(void)
{
	stack_t alternate = fenced_stack();
	ucontext_t here, there;

	pthread_join(start_thread(compare_in_thread, NULL), NULL);
	getcontext(&there);
	there.uc_stack = fenced_stack();
	there.uc_link = &here;
	makecontext(&there, compare_with_libgcc, 0);
	swapcontext(&here, &there);
#ifdef __x86_64__
	sigaltstack(&alternate, NULL);
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_handler = compare_in_handler, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
#endif
}

#ifdef __x86_64__
/* Switches stacks with tables that still describe a large frame on the old one. */
void *malloc_on_stack(size_t bytes, void *top);
__asm__(".text\n"
	"malloc_on_stack:\n"
	"	.cfi_startproc\n"
	"	push %rbx\n"
	"	.cfi_def_cfa_offset 512\n"
	"	mov %rsp, %rbx\n"
	"	mov %rsi, %rsp\n"
	"	call malloc@PLT\n"
	"	mov %rbx, %rsp\n"
	"	pop %rbx\n"
	"	ret\n"
	"	.cfi_endproc\n");

static void wrong_tables(void)
{
	struct counts counts = counts_now();

	check(malloc_on_stack(50, (char *)fenced_stack().ss_sp + STACK_BYTES));
	check_moved(&counts, 50, 1, 0);
	check_equal(newest_stack()->depth, 1);
}

static void stack_beside_one_that_goes(void)
{
	char *top = (char *)fenced_stack().ss_sp + STACK_BYTES / 2;

	check(malloc_on_stack(50, top));
	check_equal(mprotect(top, STACK_BYTES / 2, PROT_NONE), 0);
	check(malloc_on_stack(50, top));
}

/* The unwinder may no longer ask the kernel what it can read. */
static void confined(void)
{
	own_segment();
	check_equal(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
	wrong_tables();
	odd_frames();
}

static void generated_code(void)
{
	/* push %rax; call *%rsi; pop %rcx; ret */
	static const unsigned char code[] = { 0x50, 0xff, 0xd6, 0x59, 0xc3 };
	void *page = fenced_stack().ss_sp;
	struct counts counts = counts_now();

	memcpy(page, code, sizeof(code));
	check_equal(mprotect(page, STACK_BYTES, PROT_READ | PROT_EXEC), 0);
	check(((void *(*)(size_t, void *(*)(size_t)))page)(60, malloc));
	check_moved(&counts, 60, 1, 0);
	check_equal(newest_stack()->frames[0], (uintptr_t)page + 3);
}
#endif

static volatile sig_atomic_t interruptions;

/* No allocator may be entered twice, but the shim may: these blocks are only noted. */
static void note_in_handler(int number)
{
	/* NOLINTNEXTLINE: it is what is being tried */
	accountd_note_alloc((char *)(1L << 40) + 16 * interruptions++, number ? 7 : 0);
}

static void interrupted(void)
{
	struct counts counts = counts_now();
	int64_t calls = 0;

	signal(SIGALRM, note_in_handler);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL);
	for (; interruptions < 1000; calls++)
		free(malloc(calls % 3000));
	signal(SIGALRM, SIG_IGN);
	check_moved(&counts, 7 * interruptions, calls + interruptions, calls);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "inside-libc", inside_libc },
		{ "odd-frames", odd_frames },
		{ "other-stacks", other_stacks },
		{ "interrupted", interrupted },
#ifdef __x86_64__
		{ "wrong-tables", wrong_tables },
		{ "generated-code", generated_code },
		{ "released", stack_beside_one_that_goes },
		{ "confined", confined },
#endif
	};

	/* The first call loads libgcc, which allocates inside the loader. */
	backtrace(&(void *){ NULL }, 1);
	return run_scenario(scenarios, COUNT_OF(scenarios), argc > 1 ? argv[1] : NULL);
}
