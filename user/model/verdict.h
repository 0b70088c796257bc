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

enum { FINDING_TEXT_BYTES = 512 };

struct verdict {
	enum verdict_kind kind;
	char finding[FINDING_TEXT_BYTES]; /* one sentence, with its evidence */
	char remedy[FINDING_TEXT_BYTES];  /* empty when there is nothing to do */
	bool clears_heap; /* it is unknown, but the exact balance is not what is in doubt */
};

extern const char *const verdict_names[]; /* ending with NULL */

#endif
