#include "sources/heap/contents.h"

#include "base/clock.h"
#include "model/growth.h"
#include "target/block_tally.h"

enum {
	LISTED_LARGEST = 20,
	LISTED_GROWN = 10,
	MOST_REMEMBERED = 4096,
	HISTORY_POINTS = 32,
	HISTORY_SPAN_S = 3600,
	LEAST_GROWTH_BYTES = 256 * 1024,
	/* The rest after a look is this many times its cost: a third of the readers' 2%. */
	REST_PER_COST = 150,
};

static const double LEAST_REST_S = 0.9, MIN_SPAN_S = 2, MIN_SHARE = 0.01;

struct content_past {
	int64_t first_bytes;
	struct series bytes; /* from when it is large enough to show growth */
};

static void past_free(void *data)
{
	series_clear(&((struct content_past *)data)->bytes);
	g_free(data);
}

bool contents_are_due(const struct contents_history *history)
{
	return clock_now_s() >= history->due_s;
}

/* NULL if there are too many to remember. */
static struct content_past *past_of(struct contents_history *history, const struct content *content)
{
	unsigned bin = content->type[0] ? 0 : block_tally_bin(content->block_bytes);
	g_autofree char *key = g_strdup_printf("%s %u %s", content->heap, bin, content->type);
	struct content_past *past = g_hash_table_lookup(history->entries, key);

	if (past || g_hash_table_size(history->entries) >= MOST_REMEMBERED)
		return past;
	past = g_new0(struct content_past, 1);
	past->first_bytes = content->time_s == history->first_s ? content->bytes : 0;
	series_init(&past->bytes, HISTORY_POINTS, HISTORY_SPAN_S);
	g_hash_table_insert(history->entries, g_steal_pointer(&key), past);
	return past;
}

static void measure_growth(struct contents_history *history, struct content *content)
{
	struct content_past *past = past_of(history, content);
	struct growth_query query = { .min_span_s = MIN_SPAN_S,
				      .min_bytes = MAX(LEAST_GROWTH_BYTES, content->error_bytes),
				      .min_share = MIN_SHARE,
				      .sparse = true };
	struct growth growth;

	content->growth_span_s = content->time_s - history->first_s;
	content->growth_bytes = content->growth_bytes_per_s = FIGURE_ABSENT;
	if (!past)
		return;
	if (content->growth_span_s > 0)
		content->growth_bytes = content->bytes - past->first_bytes;
	if (!past->bytes.count && content->bytes < LEAST_GROWTH_BYTES)
		return;
	series_add(&past->bytes, content->time_s, content->bytes);
	growth = growth_ongoing(&past->bytes, query);
	if (growth.state != GROWTH_UNKNOWN)
		content->growth_bytes_per_s = (figure)MIN(growth.bytes_per_s, 0x1p62);
}

void contents_publish(struct contents_history *history, const struct heap_contents *look,
		      GArray *published)
{
	history->due_s = look->time_s + MAX(LEAST_REST_S, look->cpu_s * REST_PER_COST);
	if (!history->entries && look->list->len) {
		history->entries =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, past_free);
		history->first_s = look->time_s;
	}
	g_array_set_size(published, 0);
	for (guint i = 0; i < look->list->len; i++) {
		struct content content = g_array_index(look->list, struct content, i);

		content.time_s = look->time_s;
		measure_growth(history, &content);
		if (i < LISTED_LARGEST || (content.growth_bytes >= LEAST_GROWTH_BYTES &&
					   published->len < LISTED_LARGEST + LISTED_GROWN))
			g_array_append_val(published, content);
	}
}

void contents_history_clear(struct contents_history *history)
{
	g_clear_pointer(&history->entries, g_hash_table_unref);
}
