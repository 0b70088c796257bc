/*
 * lines: the source lines and inlined calls behind an address, from one file's DWARF.
 * One thread uses a handle at a time.
 */
#ifndef ACCOUNTD_ELF_LINES_H
#define ACCOUNTD_ELF_LINES_H

#include "elf/file.h"
#include "target/target.h"

struct lines;

/* The strings are raw, may be NULL, and belong to the handle. */
struct source_line {
	const char *function; /* mangled, where the DWARF has that form */
	const char *folder;   /* of the compilation, for a relative file */
	const char *file;
	int line;
};

/*
 * Returns NULL if the file has no usable DWARF. The file must outlive the handle. The module's path
 * leads to the DWARF that it shares with others, if any.
 */
struct lines *lines_open(const struct elf_file *file, const struct target *target,
			 const char *module_path);
void lines_close(struct lines *lines); /* NULL is fine */

/* Appends struct source_line, innermost first; nothing for an address that it does not know. */
void lines_find(struct lines *lines, uint64_t address, GArray *found);

#endif
