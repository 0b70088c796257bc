#include "elf/file.h"

#include <elfutils/libdwelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include "elf/code.h"

enum { PIECE_BYTES = 256 * 1024, MAX_SEGMENTS = 64, BUILD_ID_MAX_BYTES = 64 };

char *elf_format_build_id(const uint8_t *bytes, ssize_t count)
{
	if (count < 2 || count > BUILD_ID_MAX_BYTES)
		return NULL;

	GString *hex = g_string_new(NULL);

	for (ssize_t i = 0; i < count; i++)
		g_string_append_printf(hex, "%02x", bytes[i]);
	return g_string_free(hex, false);
}

/* The next section of a type, or the first if section is NULL. NULL if there is no more. */
static Elf_Scn *next_section(Elf *elf, Elf_Scn *section, GElf_Word type)
{
	GElf_Shdr header;

	while ((section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			break;
	}
	return section;
}

static GArray *read_segments(Elf *elf, uint64_t file_bytes)
{
	GElf_Phdr segment;
	GArray *segments = g_array_new(false, false, sizeof(segment));

	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || segment.p_offset >= file_bytes)
			continue;
		segment.p_filesz = MIN(segment.p_filesz, file_bytes - segment.p_offset);
		g_array_append_val(segments, segment);
	}
	return segments;
}

struct elf_file *elf_file_open(int fd, const char *path)
{
	struct stat status;

	if (fd < 0)
		return NULL;
	elf_version(EV_CURRENT);

	struct elf_file file = { .fd = fd, .elf = elf_begin(fd, ELF_C_READ, NULL) };

	if (fstat(fd, &status) || !gelf_getehdr(file.elf, &file.header)) {
		elf_end(file.elf);
		close(fd);
		return NULL;
	}

	const void *id = NULL;
	ssize_t id_bytes = dwelf_elf_gnu_build_id(file.elf, &id);

	file.path = g_strdup(path);
	file.build_id = elf_format_build_id(id, id_bytes);
	file.segments = read_segments(file.elf, status.st_size);
	file.tables[ELF_DYNSYM] = next_section(file.elf, NULL, SHT_DYNSYM);
	file.tables[ELF_SYMTAB] = next_section(file.elf, NULL, SHT_SYMTAB);
	return g_memdup2(&file, sizeof(file));
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	close(file->fd);
	g_array_unref(file->segments);
	g_free(file->build_id);
	g_free(file->path);
	g_free(file);
}

bool elf_file_symbol(const struct elf_file *file, enum elf_table table, int index,
		     struct elf_symbol *symbol)
{
	GElf_Shdr header;
	GElf_Sym raw;

	if (!gelf_getshdr(file->tables[table], &header) ||
	    !gelf_getsym(elf_getdata(file->tables[table], NULL), index, &raw))
		return false;

	const char *name = elf_strptr(file->elf, header.sh_link, raw.st_name);
	bool defined = raw.st_shndx != SHN_UNDEF;

	*symbol = (struct elf_symbol){ name ? name : "",
				       raw.st_value,
				       raw.st_size,
				       defined,
				       defined && GELF_ST_TYPE(raw.st_info) == STT_FUNC,
				       GELF_ST_BIND(raw.st_info) == STB_WEAK };
	return true;
}

GArray *elf_file_slots(const struct elf_file *file)
{
	GArray *slots = g_array_new(false, false, sizeof(struct elf_slot));
	GElf_Rela relocation;

	for (Elf_Scn *section = NULL; (section = next_section(file->elf, section, SHT_RELA));) {
		for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &relocation); i++) {
			struct elf_slot slot = { .address = relocation.r_offset };

			if (code_is_slot_relocation(&relocation) &&
			    elf_file_symbol(file, ELF_DYNSYM, GELF_R_SYM(relocation.r_info),
					    &slot.symbol))
				g_array_append_val(slots, slot);
		}
	}
	return slots;
}

GPtrArray *elf_file_needed(const struct elf_file *file)
{
	GPtrArray *names = g_ptr_array_new();
	Elf_Scn *section = next_section(file->elf, NULL, SHT_DYNAMIC);
	GElf_Shdr header;
	GElf_Dyn entry;

	if (!gelf_getshdr(section, &header))
		return names;
	for (int i = 0; gelf_getdyn(elf_getdata(section, NULL), i, &entry); i++) {
		char *name = entry.d_tag == DT_NEEDED
				     ? elf_strptr(file->elf, header.sh_link, entry.d_un.d_val)
				     : NULL;

		if (name)
			g_ptr_array_add(names, name);
	}
	return names;
}

/* The executable segment that holds an address or, if by_offset, an offset in the file. */
static const GElf_Phdr *find_code(const struct elf_file *file, uint64_t at, bool by_offset)
{
	for (guint i = 0; i < file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);
		uint64_t start = by_offset ? segment->p_offset : segment->p_vaddr;

		if (segment->p_flags & PF_X && at - start < segment->p_filesz)
			return segment;
	}
	return NULL;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *segment = find_code(file, address, false);

	if (segment)
		*offset = address - segment->p_vaddr + segment->p_offset;
	return segment;
}

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	const GElf_Phdr *segment = find_code(file, offset, true);

	if (segment)
		*address = offset - segment->p_offset + segment->p_vaddr;
	return segment;
}

static size_t read_segment(const struct elf_file *file, const GElf_Phdr *segment, uint64_t skipped,
			   void *buffer, size_t bytes)
{
	ssize_t got = pread(file->fd, buffer, MIN(bytes, segment->p_filesz - skipped),
			    segment->p_offset + skipped);

	return MAX(got, 0);
}

size_t elf_file_read_code(const struct elf_file *file, uint64_t address, void *buffer, size_t bytes)
{
	const GElf_Phdr *segment = find_code(file, address, false);

	return segment ? read_segment(file, segment, address - segment->p_vaddr, buffer, bytes) : 0;
}

void elf_file_scan(const struct elf_file *file, unsigned without_flags,
		   void (*visit)(void *context, const struct elf_piece *piece), void *context)
{
	uint8_t *buffer = g_malloc(PIECE_BYTES + ELF_OVERLAP_BYTES);

	for (guint i = 0; i < file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);

		if (segment->p_flags & without_flags)
			continue;
		for (uint64_t skipped = 0; skipped < segment->p_filesz; skipped += PIECE_BYTES) {
			size_t size = read_segment(file, segment, skipped, buffer,
						   PIECE_BYTES + ELF_OVERLAP_BYTES);

			visit(context,
			      &(struct elf_piece){ segment->p_flags & PF_X,
						   segment->p_vaddr + skipped, buffer, size });
		}
	}
	g_free(buffer);
}
