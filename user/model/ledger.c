#include "model/ledger.h"

#define FIELD(member, help) FIGURE_FIELD(struct ledger, member, help)

const struct figure_field ledger_fields[] = {
	FIELD(live_bytes, "Resident bytes of live blocks."),
	FIELD(slack_bytes, "The rest of the pages that live blocks pin."),
	FIELD(retained_bytes, "Resident heap pages that hold no live block."),
	FIELD(other_anon_bytes, "Anonymous memory outside the heap."),
	FIELD(file_bytes, "Resident pages of mapped files."),
	FIELD(shmem_bytes, "Resident shared memory."),
	FIELD(own_bytes, "The shim's own memory."),
	FIELD(rss_bytes, "RSS at the census."),
	FIELD(untouched_bytes, "Bytes of live blocks that are not resident."),
	FIELD(swapped_bytes, "Memory in swap."),
	FIELD(lazy_free_bytes, "Resident pages that the kernel may drop (MADV_FREE)."),
	FIELD(huge_page_bytes, "Anonymous memory in transparent huge pages."),
	FIELD(rounding_bytes, "The part of slack that is size rounding and headers."),
	FIELD(pinned_bytes, "The part of slack that is free space beside live blocks."),
	FIELD(stack_bytes, "The part of other anonymous memory that is stacks."),
	FIELD(trimmable_bytes, "An upper bound on what a trim or purge would return."),
	{ NULL, 0, NULL },
};

struct ledger *ledger_new(void)
{
	struct ledger *ledger = g_new0(struct ledger, 1);

	figures_clear(ledger, ledger_fields);
	ledger->classes = g_array_new(FALSE, TRUE, sizeof(struct ledger_class));
	ledger->mappings = g_array_new(FALSE, TRUE, sizeof(struct ledger_mapping));
	ledger->pins = g_array_new(FALSE, TRUE, sizeof(struct ledger_pin));
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	if (!ledger)
		return;
	g_array_unref(ledger->classes);
	g_array_unref(ledger->mappings);
	g_array_unref(ledger->pins);
	g_free(ledger);
}

json_t *ledger_to_json(const struct ledger *ledger)
{
	json_t *object = json_pack("{sf ss? ss?}", "time_s", ledger->time_s, "source",
				   ledger->source, "allocator", ledger->allocator);

	return figures_to_json(object, ledger, ledger_fields);
}
