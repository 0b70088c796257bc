/* Judging a seccomp filter without running it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <linux/seccomp.h>

#include "inject/machine.h"
#include "inject/seccomp.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define JUDGE(filter, number) seccomp_judge(filter, G_N_ELEMENTS(filter), number)

static void test_every_path_of_a_call_counts(void **state)
{
	const struct sock_filter filter[] = {
		LOAD(arch),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, machine_audit_arch, 0, 7),
		LOAD(nr),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 100, 5, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 10, 0, 3),
		LOAD(args[2]),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 4, 0, 1),
		RETURN(SECCOMP_RET_ERRNO | EPERM),
		RETURN(SECCOMP_RET_ALLOW),
		RETURN(SECCOMP_RET_KILL_PROCESS),
	};

	(void)state;
	assert_int_equal(JUDGE(filter, 99), SECCOMP_ALLOWS);
	assert_int_equal(JUDGE(filter, 10), SECCOMP_MAY_FAIL);
	assert_int_equal(JUDGE(filter, 100), SECCOMP_MAY_KILL);
}

static void test_what_is_not_understood_may_kill(void **state)
{
	const struct sock_filter computed[] = { LOAD(args[0]), BPF_STMT(BPF_RET | BPF_A, 0) };
	const struct sock_filter endless[] = { BPF_STMT(BPF_JMP | BPF_JA, UINT32_MAX) };
	const struct sock_filter feigning[] = { RETURN(SECCOMP_RET_ERRNO) };
	const struct sock_filter trapping[] = { RETURN(SECCOMP_RET_TRAP) };

	(void)state;
	assert_int_equal(JUDGE(computed, 1), SECCOMP_MAY_KILL);
	assert_int_equal(JUDGE(endless, 1), SECCOMP_MAY_KILL);
	assert_int_equal(JUDGE(feigning, 1), SECCOMP_MAY_KILL);
	assert_int_equal(JUDGE(trapping, 1), SECCOMP_MAY_KILL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_path_of_a_call_counts),
		cmocka_unit_test(test_what_is_not_understood_may_kill),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
