/*
 * elf_file: the one way to read an ELF file that a target chose. Addresses are link-time ones.
 *
 * The file is untrusted. It is read and never mapped, because a file that shrinks under a mapping
 * would kill the collector. One thread uses a handle at a time.
 */
#ifndef ACCOUNTD_ELF_FILE_H
#define ACCOUNTD_ELF_FILE_H

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

enum elf_table { ELF_DYNSYM, ELF_SYMTAB, ELF_TABLE_COUNT };

struct elf_file {
	int fd;
	char *path;	/* raw, in the target's root */
	char *build_id; /* hex, or NULL */
	Elf *elf;
	GElf_Ehdr header;
	GArray *segments;		  /* GElf_Phdr: the loaded ones, cut to the file's size */
	Elf_Scn *tables[ELF_TABLE_COUNT]; /* NULL for a table that it lacks */
};

/* Takes over the descriptor. Returns NULL if that is negative, or the file is not ELF. */
struct elf_file *elf_file_open(int fd, const char *path);
void elf_file_close(struct elf_file *file); /* NULL is fine */

/* A build id in hex, to g_free(); NULL if its length is not plausible. */
char *elf_format_build_id(const uint8_t *bytes, ssize_t count);

struct elf_symbol {
	const char *name; /* lives as long as the handle */
	uint64_t address;
	uint64_t size;
	bool defined;	  /* else the file imports it */
	bool is_function; /* and defined */
	bool weak;
};

/* Returns false past the end of the table. */
bool elf_file_symbol(const struct elf_file *file, enum elf_table table, int index,
		     struct elf_symbol *symbol);

/* An entry of the global offset table, which the loader fills with a symbol's address. */
struct elf_slot {
	uint64_t address;
	struct elf_symbol symbol;
};

/* Returns a new array of struct elf_slot. */
GArray *elf_file_slots(const struct elf_file *file);

/* Returns a new array of the names of the libraries that it links to. They live as the handle does.
 */
GPtrArray *elf_file_needed(const struct elf_file *file);

/* Converts between the address of a byte of code and its offset in the file. False if not code. */
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);

/* Returns how many bytes it could read. */
size_t elf_file_read_code(const struct elf_file *file, uint64_t address, void *buffer,
			  size_t bytes);

/* The pieces of a scan overlap by this much, so that anything shorter lies whole in one. */
enum { ELF_OVERLAP_BYTES = 64 };

struct elf_piece {
	bool is_code;
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
};

/* Visits, piece by piece, the segments that have none of these PF_ flags. */
void elf_file_scan(const struct elf_file *file, unsigned without_flags,
		   void (*visit)(void *context, const struct elf_piece *piece), void *context);

#endif
