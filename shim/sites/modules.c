#include "sites/modules.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/hash_table.h"
#include "base/kernel.h"
#include "state/publish.h"
#include "state/settings.h"

enum { MAX_STARTING_MODULES = 512, MAX_ONLY_LOADED = 2048, HEADER_PAGE_BYTES = 4096 };

/* The hash of each listed module's place and name. */
static struct layout_hash_table listed;

/* An address in each module that the process began with, which a child lists again. */
static uintptr_t starting[MAX_STARTING_MODULES];
static size_t starting_count;

char modules_executable[sizeof(((struct format_module *)0)->path)];

static void copy_build_id(struct format_module *module, const char *notes, size_t bytes)
{
	for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= bytes;) {
		const ElfW(Nhdr) *note = (const void *)(notes + at);
		size_t name = at + sizeof(*note), value = name + round_up(note->n_namesz, 4);

		at = value + round_up(note->n_descsz, 4);
		if (at <= bytes && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
		    memcmp(notes + name, "GNU", 4) == 0 &&
		    note->n_descsz <= sizeof(module->build_id)) {
			memcpy(module->build_id, notes + value, note->n_descsz);
			module->build_id_bytes = note->n_descsz;
		}
	}
}

/* Fills in what the program headers say, and returns where the module starts. */
static uintptr_t read_segments(struct format_module *module, const ElfW(Phdr) * segments,
			       size_t count)
{
	uintptr_t start = UINTPTR_MAX;

	for (const ElfW(Phdr) *segment = segments; segment < segments + count; segment++) {
		uintptr_t address = module->bias + segment->p_vaddr;

		if (segment->p_type == PT_NOTE)
			copy_build_id(module, (const char *)address, segment->p_memsz);
		if (segment->p_type == PT_LOAD && address < start)
			start = address;
		if (modules_is_code(segment))
			module->end = address + segment->p_memsz;
	}
	return start;
}

/* The program's working directory may have changed by the time that anybody looks. */
static void copy_path(struct format_module *module, const char *name)
{
	long length = 0;

	if (name[0] != '/' && strchr(name, '/') && !kernel_confined())
		length = syscall(SYS_getcwd, module->path, sizeof(module->path) - 1);
	if (length > 0)
		module->path[length - 1] = '/';
	else
		length = 0;
	publish_text(module->path + length, sizeof(module->path) - length, name);
}

static void describe(struct format_module *module, const struct libc_object *found)
{
	const struct link_map *object = found->link_map;
	const ElfW(Ehdr) *elf = found->start;
	uintptr_t start = (uintptr_t)found->start;

	module->bias = object->l_addr;
	module->end = (uintptr_t)found->end;
	copy_path(module, object->l_name[0] ? object->l_name : modules_executable);
	/* The loader may know an executable by its segments, one at a time. */
	if (!object->l_name[0])
		start = read_segments(module, (const void *)getauxval(AT_PHDR),
				      getauxval(AT_PHNUM));
	else if (memcmp(elf->e_ident, ELFMAG, SELFMAG) == 0 &&
		 elf->e_phoff + elf->e_phnum * sizeof(ElfW(Phdr)) <= HEADER_PAGE_BYTES)
		read_segments(module, (const void *)(start + elf->e_phoff), elf->e_phnum);
	store_release(&module->start, start);
}

static void list(uintptr_t address, bool only_loaded)
{
	struct libc_object found;
	size_t offset;

	if (libc.find_object((void *)address, &found) != 0 || !found.link_map)
		return;

	uint64_t hash = found.link_map->l_addr * 2 + only_loaded;

	for (const char *letter = found.link_map->l_name; *letter; letter++)
		hash = hash * 131 + (unsigned char)*letter;
	hash = hash_mix(hash) | 1;
	if (hash_table_find(&listed, hash).key || !hash_table_add(&listed, hash).key)
		return;

	struct format_module *module =
		publish_append(FORMAT_REGION_MODULES, sizeof(*module), &offset);

	if (!module)
		return;
	module->only_loaded = only_loaded;
	describe(module, &found);
}

#pragma weak _r_debug

void modules_note(uintptr_t address)
{
	/*
	 * From glibc 2.35, the loader raises this version when it opens a second namespace. It then
	 * allocates, from stacks that are new, so a run that takes every stack always gets here.
	 */
	if (&_r_debug && _r_debug.r_version > 1)
		store_relaxed(&published->has_second_libc, 1);
	list(address, false);
}

/* Most of the region is kept for the modules that stacks name. */
void modules_note_loaded(uintptr_t address)
{
	if (load_relaxed(&published->regions[FORMAT_REGION_MODULES].used_bytes) <
	    MAX_ONLY_LOADED * sizeof(struct format_module))
		list(address, true);
}

/* A preloaded shim that sees every malloc has started before any dlopen(), which allocates. */
bool modules_is_permanent(const struct libc_object *found)
{
	bool first = (settings.flags & (FORMAT_PRELOADED | FORMAT_BYPASSED)) == FORMAT_PRELOADED;

	for (size_t i = 0; first && i < starting_count; i++) {
		if (starting[i] >= (uintptr_t)found->start && starting[i] < (uintptr_t)found->end)
			return true;
	}
	return found->link_map && !found->link_map->l_name[0];
}

static int add_starting(struct dl_phdr_info *object, size_t bytes, void *unused)
{
	(void)bytes;
	(void)unused;
	for (size_t i = 0; i < object->dlpi_phnum && starting_count < COUNT_OF(starting); i++) {
		if (object->dlpi_phdr[i].p_type == PT_LOAD) {
			starting[starting_count++] =
				object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
			break;
		}
	}
	return 0;
}

/* After `ld.so PROGRAM`, /proc/self/exe is the loader, which puts the program in AT_EXECFN. */
static bool loader_was_run(void)
{
	const ElfW(Phdr) *segments = (const void *)getauxval(AT_PHDR);

	for (size_t i = getauxval(AT_BASE) ? 0 : getauxval(AT_PHNUM); i-- > 0;) {
		if (segments[i].p_type == PT_INTERP)
			return true;
	}
	return false;
}

void modules_fill_segment(void)
{
	if (starting_count == 0) {
		if (loader_was_run() ||
		    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", modules_executable,
			    sizeof(modules_executable) - 1) < 0)
			publish_text(modules_executable, sizeof(modules_executable),
				     (char *)getauxval(AT_EXECFN));
		dl_iterate_phdr(add_starting, NULL);
	}
	hash_table_clear(&listed);
	for (size_t i = 0; i < starting_count; i++)
		modules_note(starting[i]);
}
