/* interpreter: loads the reader of Python's frames into a process that has CPython. */
#ifndef ACCOUNTD_INTERPRETER_H
#define ACCOUNTD_INTERPRETER_H

#include <link.h>

/*
 * Does nothing unless the module, which may be NULL, is CPython. With no path, the reader lies
 * beside the shim. It calls dlopen(), so it is only for where a constructor could run.
 */
void interpreter_attach(const struct link_map *module, const char *path);

/* The same for whichever module is CPython. The list of modules must not be changing. */
void interpreter_find(const char *path);

#endif
