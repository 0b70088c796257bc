#include "model/verdict.h"

const char *verdict_name(enum verdict_kind kind)
{
	static const char *const names[VERDICT_COUNT] = {
		"unknown", "steady", "heap-growth", "retention", "fragmentation", "non-heap-growth",
	};

	return names[kind];
}
