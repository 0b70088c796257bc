/* bad_exec [confined]: gives each way to start a program bad pointers, and prints the errors. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void show(long result)
{
	printf("%ld %s\n", result, strerror(errno));
}

static void try_pointer(void *bad)
{
	char *argv[] = { "true", NULL }, *holding_bad[] = { bad, NULL };
	pid_t child;

	show(execve(bad, argv, environ));
	show(execv(bad, argv));
	show(execl(bad, "true", NULL));
	show(execve("/bin/true", bad, environ));
	show(execve("/bin/true", argv, bad));
	show(execve("/bin/true", argv, holding_bad));
	show(execveat(AT_FDCWD, bad, argv, environ, 0));
	show(fexecve(open("/bin/true", O_RDONLY), bad, environ));
	show(fexecve(open("/bin/true", O_RDONLY), holding_bad, environ));
	show(syscall(SYS_execve, bad, argv, environ));
	puts(strerror(posix_spawn(&child, bad, NULL, NULL, argv, environ)));
}

int main(int argc, char **argv)
{
	size_t page = getpagesize();
	char *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)argv;
	if (argc > 1)
		prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
	memset(pages, 'x', page);
	mprotect(pages + page, page, PROT_NONE);
	try_pointer((void *)8);
	try_pointer(pages + page);
	try_pointer(pages + page - 8); /* text that runs off the end of its page */
	return 0;
}
