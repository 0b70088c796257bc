/* verdict: which memory problem a process has. A plain value. */
#ifndef ACCOUNTD_VERDICT_H
#define ACCOUNTD_VERDICT_H

enum verdict_kind {
	VERDICT_UNKNOWN,
	VERDICT_STEADY,
	VERDICT_HEAP_GROWTH,
	VERDICT_RETENTION,
	VERDICT_FRAGMENTATION,
	VERDICT_NON_HEAP_GROWTH,
	VERDICT_COUNT,
};

struct verdict {
	enum verdict_kind kind;
	char finding[320]; /* one sentence, with its evidence */
	char remedy[320];  /* empty when there is nothing to do */
};

extern const char *const verdict_names[]; /* ending with NULL */

#endif
