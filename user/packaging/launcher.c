/*
 * launcher: bin/accountd in the portable archive. It is linked statically, and starts the collector
 * on the archive's own loader and libraries, whatever the host has.
 *
 * An ELF file can name its loader only by an absolute path. So the launcher maps the loader and
 * jumps to it, as the kernel would. An exec would be simpler, but the process would then be "ld.so"
 * to ps and to /proc/self/exe, and to a gate `accountd mark` would be a program without a shim.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/held_preload.h"

#define RUNTIME "/../lib/accountd/runtime/"

enum { STATUS_CANNOT_RUN = 126, MAX_SEGMENTS = 16, MAX_AUXILIARY = 128, LOADER_WORDS = 8 };

struct loader {
	Elf64_Ehdr header;
	char *base;
};

static _Noreturn void fail(const char *path)
{
	fprintf(stderr, "accountd: cannot load %s: %s\n", path, strerror(errno));
	fputs("  unpack the whole archive, on a file system that is not mounted noexec\n", stderr);
	_exit(STATUS_CANNOT_RUN);
}

static char *join(const char *first, const char *second)
{
	char *joined;

	if (asprintf(&joined, "%s%s", first, second) < 0)
		fail(second);
	return joined;
}

/* The memory is already zero beyond the pages that come from the file. */
static int map_segment(int fd, char *base, const Elf64_Phdr *segment)
{
	size_t page = (size_t)getpagesize(), lead = segment->p_vaddr % page;
	char *start = base + segment->p_vaddr, *end = start + segment->p_filesz;
	int protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
			 (segment->p_flags & PF_X ? PROT_EXEC : 0);

	if (mmap(start - lead, lead + segment->p_filesz, protection, MAP_PRIVATE | MAP_FIXED, fd,
		 (off_t)(segment->p_offset - lead)) == MAP_FAILED)
		return -1;
	if (segment->p_memsz > segment->p_filesz)
		memset(end, 0, -(uintptr_t)end % page);
	return 0;
}

static struct loader map_loader(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf64_Phdr segments[MAX_SEGMENTS];
	struct loader loader;
	size_t bytes = 0;

	if (fd < 0)
		fail(path);
	errno = ENOEXEC;
	if (read(fd, &loader.header, sizeof(loader.header)) != sizeof(loader.header) ||
	    loader.header.e_phnum > MAX_SEGMENTS ||
	    pread(fd, segments, sizeof(segments), (off_t)loader.header.e_phoff) != sizeof(segments))
		fail(path);
	for (int i = 0; i < loader.header.e_phnum; i++) {
		if (segments[i].p_type == PT_LOAD)
			bytes = segments[i].p_vaddr + segments[i].p_memsz;
	}
	loader.base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (loader.base == MAP_FAILED)
		fail(path);
	for (int i = 0; i < loader.header.e_phnum; i++) {
		if (segments[i].p_type == PT_LOAD && map_segment(fd, loader.base, &segments[i]))
			fail(path);
	}
	close(fd);
	return loader;
}

/* The host's libraries may need a newer glibc than the archive's. The shim runs on any. */
static const char *shim_to_preload(void)
{
	const char *preload = getenv("LD_PRELOAD");
	char *rest = preload ? strdupa(preload) : NULL;

	for (const char *library; (library = strsep(&rest, ": "));) {
		if (strcmp(basename(library), "libaccountd.so") == 0)
			return strdup(library);
	}
	return "";
}

/* The loader sees by these that it was run as a program, and takes the real one from argv. */
static uint64_t auxiliary_value(const Elf64_auxv_t *entry, const struct loader *loader)
{
	switch (entry->a_type) {
	case AT_ENTRY:
		return (uintptr_t)loader->base + loader->header.e_entry;
	case AT_PHDR:
		return (uintptr_t)loader->base + loader->header.e_phoff;
	case AT_PHNUM:
		return loader->header.e_phnum;
	default:
		return entry->a_un.a_val;
	}
}

static _Noreturn void jump(const char *entry, const uintptr_t *stack)
{
#if defined(__x86_64__)
	__asm__ volatile("mov %1, %%rsp; jmp *%0" : : "r"(entry), "r"(stack) : "memory");
#else
	__asm__ volatile("mov sp, %1; br %0" : : "r"(entry), "r"(stack) : "memory");
#endif
	__builtin_unreachable();
}

int main(int argc, char **argv, char **env)
{
	static char folder[PATH_MAX];
	size_t variables = 0;

	if (readlink("/proc/self/exe", folder, sizeof(folder) - 1) < 0)
		fail("itself through /proc/self/exe");
	*strrchr(folder, '/') = '\0';
	while (env[variables])
		variables++;

	const char *loader_path = join(folder, RUNTIME "ld.so");
	const struct loader loader = map_loader(loader_path);
	const char *const words[LOADER_WORDS] = {
		loader_path,	   "--library-path", "$ORIGIN", "--preload",
		shim_to_preload(), "--argv0",	     argv[0],	join(folder, RUNTIME "collector"),
	};
	const Elf64_auxv_t *auxiliary = (const Elf64_auxv_t *)(env + variables + 1);

	/* A new process's stack holds argc, and then three lists that each end with a zero. */
	uintptr_t *stack = alloca((LOADER_WORDS + argc + variables + 2 + 2UL * MAX_AUXILIARY) *
				  sizeof(*stack));
	uintptr_t *next = stack;

	*next++ = LOADER_WORDS + argc - 1;
	next = mempcpy(next, words, sizeof(words));
	next = mempcpy(next, argv + 1, argc * sizeof(*argv));
	for (size_t i = 0; i < variables; i++) {
		int is_preload = strncmp(env[i], "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0;

		*next++ = (uintptr_t)(is_preload ? join(HELD_PREFIX, env[i]) : env[i]);
	}
	*next++ = 0;
	do {
		*next++ = auxiliary->a_type;
		*next++ = auxiliary_value(auxiliary, &loader);
	} while (auxiliary++->a_type != AT_NULL);
	jump(loader.base + loader.header.e_entry, stack);
}
