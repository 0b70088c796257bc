#include "elf/symtab.h"

#include "elf/code.h"

/* The first section of a type after one, or from the start; NULL if there is none. */
static Elf_Scn *next_section(Elf *elf, Elf_Scn *section, GElf_Word type, GElf_Shdr *header)
{
	while ((section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, header) && header->sh_type == type)
			break;
	}
	return section;
}

struct symtab symtab_open(Elf *elf, GElf_Word type)
{
	GElf_Shdr header = { 0 };
	Elf_Scn *section = next_section(elf, NULL, type, &header);

	return (struct symtab){ elf, elf_getdata(section, NULL), header.sh_link };
}

const char *symtab_read(const struct symtab *table, int index, GElf_Sym *symbol)
{
	if (!gelf_getsym(table->data, index, symbol))
		return NULL;

	const char *name = elf_strptr(table->elf, table->names_section, symbol->st_name);

	return name ? name : "";
}

void symtab_visit_slots(Elf *elf,
			void (*visit)(void *context, uint64_t slot, const char *name,
				      uint64_t definition),
			void *context)
{
	struct symtab table = symtab_open(elf, SHT_DYNSYM);
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while ((section = next_section(elf, section, SHT_RELA, &header))) {
		Elf_Data *data = elf_getdata(section, NULL);
		GElf_Rela relocation;
		GElf_Sym symbol;

		for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
			const char *name =
				symtab_read(&table, GELF_R_SYM(relocation.r_info), &symbol);

			if (!name || !code_is_slot_relocation(&relocation))
				continue;

			bool is_own = symbol.st_shndx != SHN_UNDEF &&
				      GELF_ST_TYPE(symbol.st_info) == STT_FUNC;

			visit(context, relocation.r_offset, name, is_own ? symbol.st_value : 0);
		}
	}
}
