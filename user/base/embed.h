/*
 * embed: puts a file into the binary as a NUL-terminated string. The .mk file names it as a
 * prerequisite.
 */
#ifndef ACCOUNTD_EMBED_H
#define ACCOUNTD_EMBED_H

/* The path is from the top of the checkout, or absolute. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the name is declared, not evaluated */
#define EMBED(name, path)                                                                          \
	__asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection");   \
	extern const char name[] __attribute__((visibility("hidden")))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
