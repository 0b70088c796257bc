#include "preload/redirect.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/kernel.h"

/* Writes words in one module. A read-only part stays writable until another one is needed. */
struct patcher {
	const struct dl_phdr_info *module;
	uintptr_t start; /* of that part */
	size_t bytes;
	bool failed;
};

struct link_map redirect_link_map(const struct dl_phdr_info *module)
{
	struct link_map map = { .l_addr = module->dlpi_addr, .l_name = (char *)module->dlpi_name };

	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
			map.l_ld = (void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
	}
	return map;
}

const Elf64_Phdr *redirect_header_at(const struct dl_phdr_info *module, Elf64_Word type,
				     const void *address)
{
	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &module->dlpi_phdr[i];

		if (header->p_type == type &&
		    (uintptr_t)address - module->dlpi_addr - header->p_vaddr < header->p_memsz)
			return header;
	}
	return NULL;
}

static bool finish(struct patcher *patcher)
{
	if (patcher->bytes)
		syscall(SYS_mprotect, patcher->start, patcher->bytes, PROT_READ);
	patcher->bytes = 0;
	return !patcher->failed;
}

/* Opens all of a part, since opening one page would split its mapping for good. */
static bool make_writable(struct patcher *patcher, const Elf64_Phdr *part, const uint64_t *word)
{
	uintptr_t page_bytes = getpagesize(), address = patcher->module->dlpi_addr + part->p_vaddr;
	uintptr_t start = address & -page_bytes, end = address + part->p_memsz;

	/* The loader leaves the last page of RELRO writable, unless RELRO fills it. */
	end = part->p_type == PT_GNU_RELRO ? end & -page_bytes : round_up(end, page_bytes);
	if ((uintptr_t)word >= end || (patcher->bytes && patcher->start == start))
		return true;
	finish(patcher);
	if (syscall(SYS_mprotect, start, end - start, PROT_READ | PROT_WRITE) != 0)
		return false;
	patcher->start = start;
	patcher->bytes = end - start;
	return true;
}

/*
 * Some linkers put the symbol table among the code. Those pages are never made writable, because a
 * policy such as systemd's MemoryDenyWriteExecute would not let them be executable again.
 */
static bool write_among_code(uint64_t *word, uint64_t value)
{
	long fd = kernel_confined()
			  ? -1
			  : syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return false;

	bool written = syscall(SYS_pwrite64, fd, &value, sizeof(value), word) == sizeof(value);

	syscall(SYS_close, fd);
	return written;
}

static void patch(struct patcher *patcher, uint64_t *word, uint64_t value)
{
	const Elf64_Phdr *load = redirect_header_at(patcher->module, PT_LOAD, word);
	const Elf64_Phdr *read_only =
		load && load->p_flags & PF_W
			? redirect_header_at(patcher->module, PT_GNU_RELRO, word)
			: load;

	if (read_only && load->p_flags & PF_X)
		patcher->failed |= !write_among_code(word, value);
	else if (load && (!read_only || make_writable(patcher, read_only, word)))
		store_release(word, value);
	else
		patcher->failed = true;
}

bool redirect_definitions(const struct dl_phdr_info *module, const struct redirect *list,
			  size_t count)
{
	const struct link_map map = redirect_link_map(module);
	struct patcher patcher = { .module = module };

	for (const struct redirect *entry = list; entry < list + count; entry++) {
		const Elf64_Sym *symbol = entry->from ? symbols_entry(&map, entry->name) : NULL;

		if (!symbol || symbols_address(&map, entry->name) != entry->from)
			continue;
		/* The loader would call the new function as if it were the resolver. */
		if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
			patcher.failed = true;
		else /* The loader adds the bias back, and skips a symbol whose value is 0. */
			patch(&patcher, (uint64_t *)&symbol->st_value,
			      entry->to ? (uintptr_t)entry->to - map.l_addr : 0);
	}
	return finish(&patcher);
}

/* Whether a relocation stores the address of its symbol in a word. */
static bool is_address(const Elf64_Rela *relocation)
{
	unsigned type = ELF64_R_TYPE(relocation->r_info);

	if (relocation->r_offset % sizeof(uint64_t) || relocation->r_addend)
		return false;
#if defined(__x86_64__)
	return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
#else
	return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
#endif
}

/* The name must match too, because an allocator may give one function several names. */
static void repoint(struct patcher *patcher, const struct link_map *map,
		    const Elf64_Rela *relocations, size_t relocation_count,
		    const struct redirect *list, size_t count)
{
	const Elf64_Sym *symbols = symbols_table(map, DT_SYMTAB);
	const char *names = symbols_table(map, DT_STRTAB);
	uintptr_t lowest = UINTPTR_MAX, highest = 0;

	for (size_t i = 0; i < count; i++) {
		uintptr_t from = (uintptr_t)list[i].from;

		lowest = from && from < lowest ? from : lowest;
		highest = from > highest ? from : highest;
	}
	for (size_t i = 0; highest && i < relocation_count; i++) {
		uint64_t *word = (uint64_t *)(map->l_addr + relocations[i].r_offset);
		uintptr_t bound = is_address(&relocations[i]) ? load_relaxed(word) : 0;

		for (size_t j = 0; bound >= lowest && bound <= highest && j < count; j++) {
			const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];

			if ((uintptr_t)list[j].from == bound &&
			    strcmp(names + symbol->st_name, list[j].name) == 0)
				patch(patcher, word, (uintptr_t)list[j].to);
		}
	}
}

bool redirect_references(const struct dl_phdr_info *module, const struct redirect *list,
			 size_t count)
{
	const struct link_map map = redirect_link_map(module);
	const Elf64_Rela *data = symbols_table(&map, DT_RELA);
	size_t data_count = symbols_value(&map, DT_RELASZ) / sizeof(*data);
	size_t relative_count = symbols_value(&map, DT_RELACOUNT); /* first, and with no symbol */
	struct patcher patcher = { .module = module };

	if (data_count > relative_count)
		repoint(&patcher, &map, data + relative_count, data_count - relative_count, list,
			count);
	repoint(&patcher, &map, symbols_table(&map, DT_JMPREL),
		symbols_value(&map, DT_PLTRELSZ) / sizeof(*data), list, count);
	return finish(&patcher);
}

bool redirect_copies(const struct dl_phdr_info *module, const struct redirect *list, size_t count)
{
	struct patcher patcher = { .module = module };

	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &module->dlpi_phdr[i];
		uint64_t *words = (uint64_t *)(module->dlpi_addr + header->p_vaddr);

		for (size_t at = 0;
		     header->p_type == PT_GNU_RELRO && at < header->p_memsz / sizeof(*words);
		     at++) {
			for (const struct redirect *entry = list; entry < list + count; entry++) {
				if (words[at] == (uintptr_t)entry->from)
					patch(&patcher, &words[at], (uintptr_t)entry->to);
			}
		}
	}
	return finish(&patcher);
}
