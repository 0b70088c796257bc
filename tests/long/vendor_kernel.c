/* Preloaded, it gives the kernel the number that RHEL 10's has. */
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name)
{
	int result = (int)syscall(SYS_uname, name);

	snprintf(name->release, sizeof(name->release), "6.12.0-55.el10");
	return result;
}
