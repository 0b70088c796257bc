#include "inject/seccomp.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "inject/machine.h"

#define NEEDED(name)                                                                               \
	{                                                                                          \
		SYS_##name, #name, SECCOMP_ALLOWS                                                  \
	}
#define TRIED(name)                                                                                \
	{                                                                                          \
		SYS_##name, #name, SECCOMP_MAY_FAIL                                                \
	}

/* What the stub, the loader, an allocator and the shim call. Most of it is allowed to fail. */
static const struct needed_call {
	long number;
	const char *name;
	enum seccomp_outcome tolerated;
} calls[] = {
	NEEDED(rt_sigprocmask),
	NEEDED(gettid),
	NEEDED(getpid),
	NEEDED(tgkill),
	NEEDED(munmap),
	NEEDED(close),
	NEEDED(restart_syscall),
#ifdef __aarch64__
	NEEDED(rt_sigreturn),
#endif
	TRIED(futex),
	TRIED(ppoll),
	TRIED(mmap),
	TRIED(mprotect),
	TRIED(mremap),
	TRIED(madvise),
	TRIED(munlock),
	TRIED(brk),
	TRIED(memfd_create),
	TRIED(openat),
	TRIED(read),
	TRIED(pread64),
	TRIED(pwrite64),
	TRIED(fstat),
	TRIED(newfstatat),
	TRIED(ftruncate),
	TRIED(fcntl),
	TRIED(prlimit64),
	TRIED(getppid),
	TRIED(getcwd),
	TRIED(readlinkat),
	TRIED(membarrier),
	TRIED(getrandom),
	TRIED(clock_gettime),
};

/* What the filter's accumulator holds on reaching an instruction. */
struct accumulator {
	enum { UNREACHED, KNOWN, UNKNOWN } state;
	uint32_t value;
};

static void flow(struct accumulator *to, struct accumulator from)
{
	if (to->state == UNREACHED)
		*to = from;
	else if (from.state == UNKNOWN || from.value != to->value)
		to->state = UNKNOWN;
}

static enum seccomp_outcome judge_action(uint32_t result)
{
	uint32_t action = result & SECCOMP_RET_ACTION_FULL;

	if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
		return SECCOMP_ALLOWS;
	/* An errno of 0 would feign success. */
	return action == SECCOMP_RET_ERRNO && result & SECCOMP_RET_DATA ? SECCOMP_MAY_FAIL
									: SECCOMP_MAY_KILL;
}

static bool jump_is_taken(const struct sock_filter *jump, uint32_t value)
{
	switch (BPF_OP(jump->code)) {
	case BPF_JEQ:
		return value == jump->k;
	case BPF_JGT:
		return value > jump->k;
	case BPF_JGE:
		return value >= jump->k;
	default:
		return value & jump->k;
	}
}

static struct accumulator compute(const struct sock_filter *instruction, struct accumulator before,
				  long number)
{
	bool loads = instruction->code == (BPF_LD | BPF_W | BPF_ABS);

	if (loads && instruction->k == offsetof(struct seccomp_data, nr))
		return (struct accumulator){ KNOWN, (uint32_t)number };
	if (loads && instruction->k == offsetof(struct seccomp_data, arch))
		return (struct accumulator){ KNOWN, machine_audit_arch };
	if (instruction->code == (BPF_ALU | BPF_AND | BPF_K))
		return (struct accumulator){ before.state, before.value & instruction->k };
	return (struct accumulator){ UNKNOWN, 0 };
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it overlooks g_autofree */

/* Jumps only go forward, so one pass follows every path. An unknown test goes both ways. */
enum seccomp_outcome seccomp_judge(const struct sock_filter *filter, size_t length, long number)
{
	g_autofree struct accumulator *at = g_new0(struct accumulator, length + 1);
	enum seccomp_outcome worst = SECCOMP_ALLOWS;

	at[0].state = UNKNOWN;
	for (size_t i = 0; i < length; i++) {
		const struct sock_filter *instruction = &filter[i];
		bool known = at[i].state == KNOWN && BPF_SRC(instruction->code) == BPF_K;

		if (at[i].state == UNREACHED)
			continue;
		if (instruction->code == (BPF_RET | BPF_K)) {
			worst = MAX(worst, judge_action(instruction->k));
		} else if (BPF_CLASS(instruction->code) == BPF_RET) {
			return SECCOMP_MAY_KILL;
		} else if (instruction->code == (BPF_JMP | BPF_JA)) {
			flow(&at[MIN(i + 1 + instruction->k, length)], at[i]);
		} else if (BPF_CLASS(instruction->code) == BPF_JMP) {
			if (!known || jump_is_taken(instruction, at[i].value))
				flow(&at[MIN(i + 1 + instruction->jt, length)], at[i]);
			if (!known || !jump_is_taken(instruction, at[i].value))
				flow(&at[MIN(i + 1 + instruction->jf, length)], at[i]);
		} else {
			flow(&at[i + 1], compute(instruction, at[i], number));
		}
	}
	return at[length].state == UNREACHED ? worst : SECCOMP_MAY_KILL;
}

bool seccomp_check(pid_t tid, struct objection *objection)
{
	g_autofree struct sock_filter *filter = g_new(struct sock_filter, BPF_MAXINSNS);

	for (long index = 0;; index++) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter);

		if (length < 0 && errno == ENOENT)
			return true;
		if (length < 0)
			return refuse(objection,
				      "reading a filter takes CAP_SYS_ADMIN, and accountd itself "
				      "must be under none",
				      "it has a seccomp filter that accountd may not read");
		for (const struct needed_call *call = calls; call < calls + G_N_ELEMENTS(calls);
		     call++) {
			enum seccomp_outcome outcome =
				seccomp_judge(filter, (size_t)length, call->number);

			if (outcome > call->tolerated)
				return refuse(objection, "watch it without --inject",
					      "its seccomp filter could %s %s()",
					      outcome == SECCOMP_MAY_KILL ? "kill it for calling"
									  : "refuse the call of",
					      call->name);
		}
	}
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */
