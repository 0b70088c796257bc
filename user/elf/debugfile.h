/*
 * debugfile: finds the separate debug file of an ELF file, inside a target's own root. It never
 * uses the network. Both functions return NULL if there is none.
 */
#ifndef ACCOUNTD_ELF_DEBUGFILE_H
#define ACCOUNTD_ELF_DEBUGFILE_H

#include "elf/file.h"
#include "target/target.h"

/*
 * Looks by build id under /usr/lib/debug, then by .gnu_debuglink. The debug file must have the same
 * build id or, if the file has none, the checksum that the link gives.
 */
struct elf_file *debugfile_open(const struct target *target, const struct elf_file *file);

/* Opens the file into which dwz moved the DWARF entries that several debug files share. */
struct elf_file *debugfile_open_shared(const struct target *target, const char *path,
				       const char *build_id);

#endif
