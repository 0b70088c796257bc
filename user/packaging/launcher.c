/*
 * launcher: bin/accountd in the portable archive. It starts the collector on the archive's own
 * loader and libraries, whatever the host has.
 *
 * An ELF file can name its loader only by an absolute path. So the launcher maps the loader and
 * jumps to it, as the kernel would. An exec would be simpler, but the process would then be "ld.so"
 * to ps and to /proc/self/exe, and to a gate `accountd mark` would be a program without a shim.
 *
 * It has no C library, whose malloc a gate would take for an allocator that the shim misses. Nor is
 * it relocated, so no variable may be initialised with an address.
 */
#include <alloca.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/held_preload.h"

#define RUNTIME "/../lib/accountd/runtime/"
#define PRELOAD "LD_PRELOAD="
#define SHIM "libaccountd.so"

enum { STATUS_CANNOT_RUN = 126, MAX_SEGMENTS = 16, MAX_AUXILIARY = 128, LOADER_WORDS = 8 };

struct loader {
	Elf64_Ehdr header;
	char *base;
};

/* A new process's stack holds argc, and then three lists that each end with a zero. */
_Noreturn void launch(char **stack);

/* As the kernel's entry, it returns a negative errno. */
long call_kernel(long number, long a, long b, long c, long d, long e, long f);
_Noreturn void jump(const char *entry, const uintptr_t *stack);

#if defined(__x86_64__)
__asm__(".text; .globl _start\n"
	"_start: mov %rsp, %rdi; call launch\n"
	"call_kernel: mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx\n"
	"	mov %r8, %r10; mov %r9, %r8; mov 8(%rsp), %r9; syscall; ret\n"
	"jump: mov %rsi, %rsp; jmp *%rdi");
#else
__asm__(".text; .globl _start\n"
	"_start: mov x0, sp; bl launch\n"
	"call_kernel: mov x8, x0; mov x0, x1; mov x1, x2; mov x2, x3\n"
	"	mov x3, x4; mov x4, x5; mov x5, x6; svc 0; ret\n"
	"jump: mov sp, x1; br x0");
#endif

static size_t length_of(const char *text)
{
	size_t length = 0;

	while (text[length])
		length++;
	return length;
}

/* Returns the end of the copy. */
static char *copy(char *to, const char *text)
{
	while ((*to = *text++))
		to++;
	return to;
}

/* What follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix)
{
	while (*prefix && *text == *prefix)
		text++, prefix++;
	return *prefix ? NULL : text;
}

static void say(const char *text)
{
	call_kernel(SYS_write, 2, (long)text, (long)length_of(text), 0, 0, 0);
}

/* Returns the result, unless it is an error. */
static long check(long result, const char *path)
{
	if (result >= 0)
		return result;
	say("accountd: cannot load ");
	say(path);
	if (result == -ENOENT)
		say(": it does not exist");
	if (result == -EACCES || result == -EPERM)
		say(": permission denied");
	say("\n  hint: it needs /proc, and the whole archive on a file system that is not mounted "
	    "noexec\n");
	return call_kernel(SYS_exit_group, STATUS_CANNOT_RUN, 0, 0, 0, 0, 0);
}

static long read_at(long fd, void *buffer, long bytes, long offset)
{
	return call_kernel(SYS_pread64, fd, (long)buffer, bytes, offset, 0, 0) == bytes ? 0
											: -ENOEXEC;
}

/* The memory is already zero beyond the pages that come from the file. */
static long map_segment(long fd, char *base, const Elf64_Phdr *segment, size_t page_bytes)
{
	size_t lead = segment->p_vaddr % page_bytes;
	char *start = base + segment->p_vaddr, *end = start + segment->p_filesz;
	int protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
			 (segment->p_flags & PF_X ? PROT_EXEC : 0);
	long result = call_kernel(SYS_mmap, (long)(start - lead), (long)(lead + segment->p_filesz),
				  protection, MAP_PRIVATE | MAP_FIXED, fd,
				  (long)(segment->p_offset - lead));

	while (result >= 0 && segment->p_memsz > segment->p_filesz && (uintptr_t)end % page_bytes)
		*end++ = 0;
	return result;
}

static void map_loader(const char *path, size_t page_bytes, struct loader *loader)
{
	long fd = check(call_kernel(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0, 0, 0), path);
	static Elf64_Phdr segments[MAX_SEGMENTS];
	size_t bytes = 0;

	check(read_at(fd, &loader->header, sizeof(loader->header), 0), path);
	check(loader->header.e_phnum > MAX_SEGMENTS
		      ? -ENOEXEC
		      : read_at(fd, segments, sizeof(segments), (long)loader->header.e_phoff),
	      path);
	for (int i = 0; i < loader->header.e_phnum; i++) {
		if (segments[i].p_type == PT_LOAD)
			bytes = segments[i].p_vaddr + segments[i].p_memsz;
	}
	loader->base = (char *)check(call_kernel(SYS_mmap, 0, (long)bytes, PROT_READ | PROT_WRITE,
						 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
				     path);
	for (int i = 0; i < loader->header.e_phnum; i++) {
		if (segments[i].p_type == PT_LOAD)
			check(map_segment(fd, loader->base, &segments[i], page_bytes), path);
	}
	call_kernel(SYS_close, fd, 0, 0, 0, 0, 0);
}

/* The path has room for PATH_MAX bytes and the name. */
static void find_beside(char *path, const char *name)
{
	const char *self = "/proc/self/exe";
	char *end = path + check(call_kernel(SYS_readlinkat, AT_FDCWD, (long)self, (long)path,
					     PATH_MAX, 0, 0),
				 self);

	while (end > path && *--end != '/')
		;
	copy(end, name);
}

/*
 * The host's libraries may need a newer glibc than the archive's. The shim runs on any, so it alone
 * is kept of LD_PRELOAD's list, which this cuts up.
 */
static const char *shim_among(char *list)
{
	for (char *library = list, *name = list, *at = list;; at++) {
		bool is_last = !*at;

		if (*at == '/')
			name = at + 1;
		if (!is_last && *at != ':' && *at != ' ')
			continue;
		*at = '\0';
		if (at - name == sizeof(SHIM) - 1 && after(name, SHIM))
			return library;
		if (is_last)
			return "";
		library = name = at + 1;
	}
}

static size_t page_bytes_in(const Elf64_auxv_t *auxiliary)
{
	while (auxiliary->a_type != AT_PAGESZ)
		auxiliary++;
	return auxiliary->a_un.a_val;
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

void launch(char **stack)
{
	static char loader_path[PATH_MAX + sizeof(RUNTIME "ld.so")];
	static char collector_path[PATH_MAX + sizeof(RUNTIME "collector")];
	static struct loader loader;
	size_t argc = (uintptr_t)stack[0], variables = 0;
	char **argv = stack + 1, **env = argv + argc + 1;
	const char *shim = "";

	for (; env[variables]; variables++) {
		const char *list = after(env[variables], PRELOAD);

		if (!list)
			continue;

		char *held = alloca(sizeof(HELD_PRELOAD) + length_of(list));
		char *pieces = alloca(length_of(list) + 1);

		copy(copy(held, HELD_PRELOAD), list);
		copy(pieces, list);
		shim = shim_among(pieces);
		env[variables] = held;
	}

	const Elf64_auxv_t *auxiliary = (const Elf64_auxv_t *)(env + variables + 1);
	uintptr_t *fresh = alloca((LOADER_WORDS + argc + variables + 2 + 2UL * MAX_AUXILIARY) *
				  sizeof(*fresh));
	uintptr_t *next = fresh;

	find_beside(loader_path, RUNTIME "ld.so");
	find_beside(collector_path, RUNTIME "collector");
	map_loader(loader_path, page_bytes_in(auxiliary), &loader);
	*next++ = LOADER_WORDS + argc - 1;
	*next++ = (uintptr_t)loader_path;
	*next++ = (uintptr_t) "--library-path";
	*next++ = (uintptr_t) "$ORIGIN";
	*next++ = (uintptr_t) "--preload";
	*next++ = (uintptr_t)shim;
	*next++ = (uintptr_t) "--argv0";
	*next++ = (uintptr_t)argv[0];
	*next++ = (uintptr_t)collector_path;
	for (char **word = argv + 1; word <= env + variables; word++)
		*next++ = (uintptr_t)*word;
	do {
		*next++ = auxiliary->a_type;
		*next++ = auxiliary_value(auxiliary, &loader);
	} while (auxiliary++->a_type != AT_NULL);
	jump(loader.base + loader.header.e_entry, fresh);
}
