/* losing SHAPE [PROGRAM...]: does something that the collector cannot see in full. */
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "accountd.h"

static void *volatile kept;

static void overrun_pools(void)
{
	for (int i = 0; i < 1000; i++) {
		struct accountd_pool *pool = accountd_pool_open("request", 10);

		accountd_pool_grow(pool, 11);
		accountd_pool_close(pool);
	}
}

static void fork_child(void)
{
	if (fork() == 0)
		_exit(0);
	wait(NULL);
}

int main(int argc, char **argv)
{
	const char *shape = argc > 1 ? argv[1] : "";

	kept = malloc(1234);
	if (strcmp(shape, "marks") == 0) {
		for (int i = 0; i < 100000; i++)
			accountd_mark(NULL);
	} else if (strcmp(shape, "pools") == 0) {
		overrun_pools();
	} else if (strcmp(shape, "no-new-privs") == 0) {
		prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
		fork_child();
	} else if (strcmp(shape, "no-descriptor") == 0) {
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 });
		fork_child();
	} else if (strcmp(shape, "shell") == 0) {
		setenv("LD_PRELOAD", "libm.so.6", 1);
		return system("true"); /* NOLINT(cert-env33-c): it is what is being tested */
	} else if (strcmp(shape, "syscall") == 0) {
		return (int)syscall(SYS_execve, argv[2], argv + 2, environ);
	}
	return 0;
}
