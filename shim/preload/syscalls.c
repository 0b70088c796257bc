/*
 * syscalls: prctl() and syscall(), through which a program restricts itself or calls exec.
 *
 * Both may be called from inside an allocator's own start, so they do not start the shim.
 */
#include <errno.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "preload/exec.h"
#include "preload/next.h"
#include "state/publish.h"

/* From linux/seccomp.h: the modes of prctl(), and the operations of seccomp(). */
enum { MODE_STRICT = 1, SET_MODE_STRICT = 0, SET_MODE_FILTER = 1 };

typedef long syscall_function(long number, long a, long b, long c, long d, long e, long f);

/* The shim's own calls come through syscall() too, some of them before it knows libc's. */
static long call_kernel(long number, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	long result;

	__asm__ volatile("syscall"
			 : "=a"(result)
			 : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
#else
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");

	long result = x0;
#endif
	if (result >= 0 || result < -4095)
		return result;
	errno = (int)-result;
	return -1;
}

static struct {
	syscall_function *syscall;
	__typeof__(prctl) *prctl;
} real = { .syscall = call_kernel };

void syscalls_find_next(void)
{
	real.syscall = next_find("syscall");
	real.prctl = next_find("prctl");
}

static void confine(enum format_confinement confinement)
{
	kernel_confine();
	if (life_running())
		raise_to(&published->confinement, confinement);
}

/*
 * The shim restricts itself before the call, because a signal handler may allocate as soon as it
 * returns. Returns whether the call asks for strict mode.
 *
 * Without privilege, and with libseccomp, a filter is always preceded by PR_SET_NO_NEW_PRIVS. The
 * filter itself may be set by an instruction that the shim cannot see.
 */
static bool before_call(long number, int operation, long first, long second)
{
	bool by_prctl = number == SYS_prctl;
	bool strict = by_prctl ? operation == PR_SET_SECCOMP && first == MODE_STRICT
			       : operation == SET_MODE_STRICT && !first;

	if (strict || (by_prctl && operation == PR_SET_TSC && first == PR_TSC_SIGSEGV))
		kernel_avoid_cycle_counter();
	if (strict)
		kernel_set_strict(true);
	else if (by_prctl && operation == PR_SET_NO_NEW_PRIVS)
		confine(FORMAT_CONFINED_NO_NEW_PRIVS);
	else if (operation == (by_prctl ? PR_SET_SECCOMP : SET_MODE_FILTER) && second)
		confine(FORMAT_CONFINED_FILTER);
	return strict;
}

static long after_call(bool strict, long result)
{
	if (strict && result == 0)
		confine(FORMAT_CONFINED_STRICT);
	else if (strict)
		kernel_set_strict(false);
	return result;
}

EXPORT int prctl(int option, ...)
{
	long words[4];
	va_list rest;

	va_start(rest, option);
	for (size_t i = 0; i < COUNT_OF(words); i++)
		words[i] = va_arg(rest, long);
	va_end(rest);

	bool strict = before_call(SYS_prctl, option, words[0], words[1]);
	long result = real.prctl ? real.prctl(option, words[0], words[1], words[2], words[3])
				 : call_kernel(SYS_prctl, option, words[0], words[1], words[2],
					       words[3], 0);

	return (int)after_call(strict, result);
}

OUTLINED static long observe(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_prctl || number == SYS_seccomp) {
		bool strict = before_call(number, (int)a, b, c);

		return after_call(strict, real.syscall(number, a, b, c, d, e, f));
	}
	if (number == SYS_execve)
		exec_announce((const char *)a, (char **)b, (char **)c);
	else
		exec_announce((const char *)b, (char **)c, (char **)d);
	return exec_failed((int)real.syscall(number, a, b, c, d, e, f));
}

/* On both supported processors a variadic call passes its integers as this one expects them. */
EXPORT syscall_function hooked_syscall __asm__("syscall");

long hooked_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (unlikely(number == SYS_prctl || number == SYS_seccomp || number == SYS_execve ||
		     number == SYS_execveat))
		return observe(number, a, b, c, d, e, f);
	return real.syscall(number, a, b, c, d, e, f);
}
