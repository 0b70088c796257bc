/* names: what a symbol is called in its own language, and whether it merely allocates. Pure. */
#ifndef ACCOUNTD_ELF_NAMES_H
#define ACCOUNTD_ELF_NAMES_H

#include "model/sites.h"

bool names_is_mangled(const char *symbol);

/* Demangles C++ and Rust, and drops suffixes such as ".cold". Clean; free it with g_free(). */
char *names_readable(const char *symbol);

/* True of allocation helpers, and of the standard libraries of C, C++ and Rust. */
bool names_is_wrapper(const struct frame *frame);

/* Whether a module or a source file, which may be NULL, is part of a language's runtime. */
bool names_is_runtime(const char *path);

/* Splits a name from a perf map. Both results are clean and new, and the file may be NULL. */
void names_split_jit(const char *entry, char **function, char **file);

/* Whether a frame, by its function, stands for some interpreted Java or JavaScript. */
bool names_is_interpreter(const char *function);

/* Where Go enters C. Its own frames are on another stack, so what lies beyond is left over. */
#define NAMES_CALL_FROM_GO "runtime.asmcgocall"

#endif
