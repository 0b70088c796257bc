/* Finds the runtimes among a process's modules, and hands each to its backend. */
#include "runtimes/runtimes.h"

#include <string.h>

#include "base/text.h"
#include "elf/cache.h"
#include "runtimes/backend.h"
#include "runtimes/contents.h"
#include "runtimes/cpython/cpython.h"

enum { CACHED_FILES = 1024 };

/* A process that has several is named after the first. */
static const struct runtime_backend *const runtime_backends[] = { &runtime_jvm, &runtime_node,
								  &runtime_cpython, &runtime_go };
enum { RUNTIME_COUNT = G_N_ELEMENTS(runtime_backends) };

static uint64_t find_section(const struct elf_file *file, const char *wanted)
{
	size_t names = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(file->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    !g_strcmp0(elf_strptr(file->elf, names, header.sh_name), wanted))
			return header.sh_addr;
	}
	return 0;
}

static uint64_t find_landmark(const struct elf_file *file, const char *wanted)
{
	struct elf_symbol symbol;

	if (wanted[0] == '.')
		return find_section(file, wanted);
	for (int i = 0; elf_file_symbol(file, ELF_DYNSYM, i, &symbol); i++) {
		if (symbol.defined && g_str_equal(symbol.name, wanted))
			return symbol.address;
	}
	return 0;
}

/* The addresses of the result count from the start of the file's first mapping. */
static void describe(const struct elf_file *file, struct runtime_instance *instance)
{
	const GElf_Phdr *segments = (const GElf_Phdr *)file->segments->data;
	uint64_t base = page_floor(segments[0].p_vaddr);

	for (size_t i = 0; i < RUNTIME_LANDMARKS && instance->backend->landmarks[i]; i++) {
		uint64_t address = find_landmark(file, instance->backend->landmarks[i]);

		instance->landmarks[i] = address ? address - base : 0;
	}
	for (guint i = 0; i < file->segments->len; i++) {
		uint64_t start = segments[i].p_vaddr - base;

		if (!(segments[i].p_flags & PF_W))
			continue;
		if (!instance->data_end)
			instance->data_start = start & -8;
		if (!instance->bss_start || segments[i].p_memsz > segments[i].p_filesz)
			instance->bss_start = (start + segments[i].p_filesz) & -8;
		instance->data_end = (start + segments[i].p_memsz) & -8;
	}
	if (instance->backend->version_in_file)
		instance->backend->version_in_file(file, instance);
}

static void *analyse(struct elf_file *file, const struct target *target)
{
	struct runtime_instance *instance = g_atomic_rc_box_new0(struct runtime_instance);
	bool is_usable = file->segments->len && file->header.e_ident[EI_CLASS] == ELFCLASS64;

	(void)target;
	for (size_t i = 0; is_usable && i < RUNTIME_COUNT && !instance->backend; i++) {
		if (find_landmark(file, runtime_backends[i]->landmarks[0]))
			instance->backend = runtime_backends[i];
	}
	if (instance->backend)
		describe(file, instance);
	elf_file_close(file);
	return instance;
}

static bool is_named_as_runtime(const struct mapping *mapping)
{
	const char *slash = strrchr(mapping->path, '/');

	for (size_t i = 0; slash && i < RUNTIME_COUNT; i++) {
		const char *library = runtime_backends[i]->library;

		if (library && g_str_has_prefix(slash + 1, library))
			return true;
	}
	return false;
}

static void add_module(struct memory *memory, const struct target *target,
		       const struct mapping *first, struct runtime_instance *found)
{
	static const struct elf_analysis analysis = { analyse, g_atomic_rc_box_release,
						      CACHED_FILES };
	struct runtime_instance *in_file =
		elf_cache_get(&analysis, target, target_open_mapping(target, first), first->path);

	if (!in_file)
		return;
	for (size_t i = 0; i < RUNTIME_COUNT; i++) {
		if (in_file->backend != runtime_backends[i] || found[i].backend)
			continue;
		found[i] = *in_file;
		found[i].memory = memory;
		for (size_t n = 0; n < RUNTIME_LANDMARKS; n++)
			found[i].landmarks[n] += in_file->landmarks[n] ? first->start : 0;
		found[i].data_start += first->start;
		found[i].bss_start += first->start;
		found[i].data_end += first->start;
	}
	g_atomic_rc_box_release(in_file);
}

/* Fills the places of the runtimes that it finds. The lowest module is the executable. */
static void find_all(struct memory *memory, const struct target *target,
		     struct runtime_instance found[RUNTIME_COUNT])
{
	const GArray *maps = memory_maps(memory);
	const struct mapping *first = NULL; /* of the latest file */
	unsigned modules = 0;

	for (guint i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (mapping->inode && !mapping->offset && !mapping->shared &&
		    (!first || first->inode != mapping->inode))
			first = mapping;
		if (!first || !mapping->executable || mapping->inode != first->inode)
			continue;
		if (!modules++ || is_named_as_runtime(first))
			add_module(memory, target, first, found);
		first = NULL;
	}
}

void runtimes_add_regions(struct ledger_builder *builder, const struct target *target)
{
	struct runtime_instance found[RUNTIME_COUNT] = { 0 };
	struct runtime *runtime = &builder->ledger->runtime;

	find_all(builder->memory, target, found);
	for (struct runtime_instance *at = found; at < found + RUNTIME_COUNT; at++) {
		const char *reason = at->backend ? at->backend->add_regions(at, builder) : NULL;

		if (!at->backend || runtime->name[0])
			continue;
		if (reason && target_read(target, 0, NULL, 0) < 0)
			reason = "Its runtime's heap is not told apart: reading its memory needs "
				 "root or CAP_SYS_PTRACE.";
		g_strlcpy(runtime->name, at->backend->name, sizeof(runtime->name));
		text_copy(runtime->version, sizeof(runtime->version), at->version, -1);
		g_strlcpy(runtime->reason, reason ?: "", sizeof(runtime->reason));
	}
}

GArray *runtimes_read_contents(struct memory *memory, const struct target *target,
			       const struct block_tally *malloc_blocks)
{
	struct runtime_instance found[RUNTIME_COUNT] = { 0 }, *python = NULL;

	find_all(memory, target, found);
	for (size_t i = 0; i < RUNTIME_COUNT; i++) {
		if (found[i].backend == &runtime_cpython && cpython_minor_version(&found[i]))
			python = &found[i];
	}
	return contents_read(memory, malloc_blocks, python);
}
