/* identity: the name by which a program is known from one run, and one version, to the next. */
#ifndef ACCOUNTD_GATE_IDENTITY_H
#define ACCOUNTD_GATE_IDENTITY_H

#include "model/process.h"

/* The kernel's name for it, made whole where that is its file's name cut short. For g_free(). */
char *identity_of_process(const struct process *process);

/* The name less cargo's hash, which changes with each version. For g_free(). */
char *identity_without_hash(const char *name);

/*
 * "shop (src/lib.rs)" for a test binary that cargo built, else NULL. The source tells the tests of
 * a library from those of the program with its name. For g_free().
 */
char *identity_of_cargo_test(const char *path);

#endif
