#include "model/heap.h"

json_t *heap_to_json(const struct heap *heap)
{
	return json_pack("{ss ss sf sf so so ss?}", "name", heap->name, "path", heap->path,
			 "time_s", heap->time_s, "took_s", heap->took_s, "allocator_bytes",
			 figure_to_json(heap->allocator_bytes), "error_bytes",
			 figure_to_json(heap->error_bytes), "reason",
			 heap->reason[0] ? heap->reason : NULL);
}
