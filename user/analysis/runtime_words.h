/* runtime_words: how a finding speaks to the owner of a runtime, and of what a heap holds. */
#ifndef ACCOUNTD_ANALYSIS_RUNTIME_WORDS_H
#define ACCOUNTD_ANALYSIS_RUNTIME_WORDS_H

#include "analysis/phrases.h"

#define REMEDY_FOR_CLASSES                                                                         \
	"If that goes on after warm-up, class loaders are leaking: 'jcmd PID "                     \
	"VM.classloader_stats' lists them."

/*
 * The subject for malloc's heap: "The heap", or beside a managed one, "Native memory ...". Here and
 * below, the site is the one that grows, or NULL.
 */
const char *words_native_heap(const struct process *process, const struct site *site);

/* The same after "is": "heap in use", or "native memory ... in use". */
struct phrase words_native_use(const struct process *process, const struct site *site);

/* Sentences, each after a space, on what usually holds such a runtime's native memory; or "". */
const char *words_native_remedy(const struct process *process, const struct site *site);

/* Whether Python called a library that has no source lines, and the stack lacks Python's frames. */
bool words_lack_python(const struct process *process, const struct site *site);

/* The whole remedy for a site whose blocks the runtime allocates, and no user can free; or "". */
struct phrase words_site_remedy(const struct process *process, const struct site *site);

/*
 * " 212 MiB is 1,070,000 shop::Order.", of what grew the most in a heap (CONTENT_MALLOC or a
 * region). Empty if nothing that is listed accounts for much of that growth.
 */
struct phrase words_grown_content(const struct process *process, const char *heap,
				  struct growth growth);

/* The same of a part of a heap that is much of these bytes, if there is one. */
struct phrase words_largest_content(const struct process *process, const char *heap, int64_t bytes);

#endif
