/*
 * runtime backend: all that accountd knows of one runtime's structures. To add one, write a struct
 * runtime_backend, list it in runtimes.c, and give its words to analysis/runtime_words.c.
 *
 * A runtime is recognised by a file that the process maps. After that a backend sees only memory,
 * which keeps changing and may hold anything. It checks each structure against itself, and where
 * one does not fit it gives a reason in place of a figure.
 */
#ifndef ACCOUNTD_RUNTIMES_BACKEND_H
#define ACCOUNTD_RUNTIMES_BACKEND_H

#include "elf/file.h"
#include "target/ledger_builder.h"

enum { RUNTIME_LANDMARKS = 8 };

/* One runtime in a process. */
struct runtime_instance {
	const struct runtime_backend *backend;
	struct memory *memory;
	uint64_t landmarks[RUNTIME_LANDMARKS];	  /* their addresses; 0 for one that is missing */
	uint64_t data_start, bss_start, data_end; /* of its module's static data */
	char version[32];			  /* raw; empty until it is known */
};

struct runtime_backend {
	const char *name; /* as in struct runtime */
	const char
		*library; /* how its file's name begins, if that is not the executable; or NULL */
	/* Exported symbols, or sections if they begin with a dot. The first identifies the file. */
	const char *landmarks[RUNTIME_LANDMARKS];

	/* For a runtime whose memory does not tell its version; else NULL. */
	void (*version_in_file)(const struct elf_file *file, struct runtime_instance *instance);

	/* Also sets the version. Returns NULL, or a static sentence on what the ledger lacks. */
	const char *(*add_regions)(struct runtime_instance *instance,
				   struct ledger_builder *builder);
};

extern const struct runtime_backend runtime_jvm, runtime_cpython, runtime_go, runtime_node;

/* Whether an address lies in private, writable memory that no file backs. */
bool runtime_points_to_data(const struct memory *memory, uint64_t address);

/* Appends the parts of [start, end) that are such memory: those that a runtime has committed. */
void runtime_add_committed(const struct memory *memory, uint64_t start, uint64_t end,
			   GArray *ranges);

#endif
