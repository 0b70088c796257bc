/* new_program: what is known of the program that an exec starts, and why it may have no shim. */
#ifndef ACCOUNTD_NEW_PROGRAM_H
#define ACCOUNTD_NEW_PROGRAM_H

#include "target/target.h"

/* A zeroed one is a program of which nothing is known. */
struct new_program {
	char comm[64];	      /* the name that the kernel gives it */
	char path[256];	      /* empty unless it is absolute */
	unsigned lacks;	      /* enum handoff_lack */
	const char *obstacle; /* what in its file keeps the shim out; NULL if nothing was seen */
};

/* The path may be only a name. */
struct new_program new_program_at(const char *path, unsigned lacks);

/* Reads the headers of its file: the target's executable, or once that has ended, the path. */
void new_program_examine(struct new_program *program, const struct target *target);

/* The cause that was observed and its remedy, or that none is known. It has no final stop. */
const char *new_program_explain(const struct new_program *program);

#endif
