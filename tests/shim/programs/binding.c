/*
 * binding SCENARIO [ARGUMENT...]: what the loader gives a C program, with the shim or without.
 *
 *   names NAME...   says which of these dlsym() finds, and which weak references are bound
 *   late LIBRARY    loads an allocator that has jemalloc's names
 *   reload PLUGIN   loads a C++ plug-in many times, and checks each time that it is counted exactly
 *   siblings        calls functions that libc makes of one another, and ends by an exec
 *   protections     prints the protection of each mapping of a library
 */
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

extern void *mallocx(size_t bytes, int flags) __attribute__((weak));
extern void free_sized(void *block, size_t bytes) __attribute__((weak));
extern void *_Znwm(size_t bytes) __attribute__((weak));
extern char weak_execveat __asm__("execveat") __attribute__((weak));

static void names(char **list)
{
	for (; *list; list++)
		printf("%s %d\n", *list, !!dlsym(RTLD_DEFAULT, *list));
	printf("weak %d %d %d %d\n", !!mallocx, !!free_sized, !!_Znwm, !!&weak_execveat);
	check(mallocx == dlsym(RTLD_DEFAULT, "mallocx"));
}

static void late(const char *path)
{
	void *library = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);

	check(library);
	check(((int (*)(void))dlsym(library, "reaches_its_own_mallocx"))());
	check(dlsym(RTLD_DEFAULT, "mallocx") == dlsym(library, "mallocx"));
}

static void reload(const char *path)
{
	for (int i = 0; i < 40; i++) {
		void *plugin = dlopen(path, i % 2 ? RTLD_LAZY : RTLD_NOW);

		check(plugin);
		check_equal(((int (*)(const char *))dlsym(plugin, "run_operators"))("exact"), 0);
		check_equal(dlclose(plugin), 0);
		/* The next load then has another address. */
		if (i % 3)
			check(mmap(NULL, 256 << 10, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
				   0) != MAP_FAILED);
	}
}

static void siblings(void)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;

	setbuf(stdout, NULL);
	printf("mmap %d\n", mmap(NULL, 1, PROT_READ, flags, -1, 0) != MAP_FAILED);
	printf("mmap64 %d\n", mmap64(NULL, 1, PROT_READ, flags, -1, 0) != MAP_FAILED);
	execlp("echo", "echo", "by execlp", NULL);
	execl("/bin/echo", "echo", "by execl", NULL);
}

static void protections(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[1024], mode[8], offset[32];

	while (fgets(line, sizeof(line), maps)) {
		if (strstr(line, ".so") && !strstr(line, "libaccountd") &&
		    sscanf(line, "%*s %7s %31s", mode, offset) == 2)
			printf("%s %s %s", mode, offset, strrchr(line, '/'));
	}
	fclose(maps);
}

int main(int argc, char **argv)
{
	check(argc > 1);
	if (strcmp(argv[1], "names") == 0)
		names(argv + 2);
	else if (strcmp(argv[1], "late") == 0)
		late(argv[2]);
	else if (strcmp(argv[1], "reload") == 0)
		reload(argv[2]);
	else if (strcmp(argv[1], "siblings") == 0)
		siblings();
	else
		protections();
	puts("ok");
	return 0;
}
