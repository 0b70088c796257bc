/* symtab: the symbols of an untrusted ELF file. Names live as long as its handle. */
#ifndef ACCOUNTD_ELF_SYMTAB_H
#define ACCOUNTD_ELF_SYMTAB_H

#include <gelf.h>

struct symtab {
	Elf *elf;
	Elf_Data *data; /* NULL if the file has no such table */
	size_t names_section;
};

/* The type is SHT_DYNSYM or SHT_SYMTAB. */
struct symtab symtab_open(Elf *elf, GElf_Word type);

/* Returns the name, or NULL past the end of the table. */
const char *symtab_read(const struct symtab *table, int index, GElf_Sym *symbol);

/*
 * Visits each slot that the loader fills with a symbol's address. The definition is the file's own
 * function of that name, or 0.
 */
void symtab_visit_slots(Elf *elf,
			void (*visit)(void *context, uint64_t slot, const char *name,
				      uint64_t definition),
			void *context);

#endif
