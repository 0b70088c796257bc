#include "model/allocator.h"

json_t *allocator_to_json(const struct allocator *allocator)
{
	static const char *const uses[] = { "unknown", "serving", "idle" };

	return json_pack("{ss ss sb ss ss}", "name", allocator->name, "path", allocator->path,
			 "covered", allocator->covered, "prefix", allocator->prefix, "use",
			 uses[allocator->use]);
}
