/* A preloaded wrapper of some functions and not of their siblings. It says which it sees. */
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static int refuse(const char *name)
{
	puts(name);
	errno = EACCES;
	return -1;
}

void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
{
	(void)addr, (void)len, (void)prot, (void)flags, (void)fd, (void)offset;
	refuse("mmap64");
	return MAP_FAILED;
}

int execlp(const char *file, const char *arg, ...)
{
	(void)file, (void)arg;
	return refuse("execlp");
}

int execve(const char *path, char *const argv[], char *const envp[])
{
	(void)path, (void)argv, (void)envp;
	return refuse("execve");
}
