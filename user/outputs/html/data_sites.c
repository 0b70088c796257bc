#include <math.h>
#include <string.h>

#include "outputs/html/data.h"
#include "outputs/sites/table.h"

enum { MAX_FRAMES = 96, SITE_BYTES = 170, FRAME_BYTES = 4 };

struct packer {
	json_t *sites;
	json_t *frames;	     /* each distinct one as [name, the rest of its title] */
	GHashTable *numbers; /* a frame's title to its place in frames, plus one */
	size_t bytes;
};

static double weight_of(const struct site *site, enum sites_order order)
{
	/* A giant or failed allocation matters whatever is left of it. */
	if (site->kind == SITE_GIANT || site->kind == SITE_FAILED)
		return INFINITY;
	return site_figure(site, order);
}

static int by_weight(const void *left, const void *right, void *order)
{
	double a = weight_of(*(struct site *const *)left, GPOINTER_TO_INT(order));
	double b = weight_of(*(struct site *const *)right, GPOINTER_TO_INT(order));

	return (a < b) - (a > b);
}

static json_t *counted(const char *text, struct packer *packer)
{
	packer->bytes += strlen(text) + FRAME_BYTES;
	return json_string(text);
}

static json_t *number_of(struct packer *packer, const struct frame *frame)
{
	g_autofree char *title = frame_title(frame);
	size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(packer->numbers, title));

	if (!number) {
		g_autofree char *name = frame_name(frame);
		const char *place = g_str_has_prefix(title, name) ? title + strlen(name) : "";

		json_array_append_new(packer->frames, json_pack("[oo]", counted(name, packer),
								counted(place, packer)));
		number = json_array_size(packer->frames);
		g_hash_table_insert(packer->numbers, g_strdup(title), GSIZE_TO_POINTER(number));
	}
	packer->bytes += FRAME_BYTES;
	return json_integer((json_int_t)number - 1);
}

static void pack(struct packer *packer, const struct site *site)
{
	g_autofree char *title = site_title(site);
	json_t *stack = json_array();

	for (guint i = 0; i < MIN(site->frames->len, MAX_FRAMES); i++)
		json_array_append_new(
			stack, number_of(packer, &g_array_index(site->frames, struct frame, i)));
	packer->bytes += SITE_BYTES;
	json_array_append_new(packer->sites,
			      json_pack("{so ss sI sI sI so so sf so}", "title",
					counted(title, packer), "kind", site_kind_name(site->kind),
					"live_bytes", (json_int_t)site->live_bytes, "live_blocks",
					(json_int_t)site->live_blocks, "error_bytes",
					(json_int_t)site->error_bytes, "growth_bytes",
					figure_to_json(site->growth_bytes), "allocated_bytes",
					figure_to_json(site->allocated_bytes), "age_s",
					round(site->age_s * 1e3) / 1e3, "stack", stack));
}

/* Takes the next of each order in turn, and marks what it took. */
static void pack_leaders(struct packer *packer, const GArray *list, bool *packed, size_t max_bytes)
{
	const struct site *all = (const struct site *)list->data;
	GPtrArray *orders[SITES_ORDER_COUNT];

	for (int order = 0; order < SITES_ORDER_COUNT; order++) {
		orders[order] = g_ptr_array_sized_new(list->len);
		for (guint i = 0; i < list->len; i++)
			g_ptr_array_add(orders[order], (void *)&all[i]);
		g_ptr_array_sort_with_data(orders[order], by_weight, GINT_TO_POINTER(order));
	}
	for (guint i = 0; i < list->len * SITES_ORDER_COUNT && packer->bytes < max_bytes; i++) {
		const struct site *site =
			orders[i % SITES_ORDER_COUNT]->pdata[i / SITES_ORDER_COUNT];

		if (!packed[site - all])
			pack(packer, site);
		packed[site - all] = true;
	}
	for (int order = 0; order < SITES_ORDER_COUNT; order++)
		g_ptr_array_unref(orders[order]);
}

json_t *data_of_sites(const struct sites *sites, size_t max_bytes)
{
	g_autoptr(GHashTable) numbers =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct packer packer = { json_array(), json_array(), numbers, 0 };
	g_autofree bool *packed = g_new0(bool, sites->list->len + 1);
	double live_bytes = 0, allocated_bytes = 0, growth_bytes = 0;

	pack_leaders(&packer, sites->list, packed, max_bytes);
	for (guint i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (packed[i])
			continue;
		live_bytes += (double)site->live_bytes;
		allocated_bytes += (double)MAX(site->allocated_bytes, 0);
		growth_bytes += (double)MAX(site->growth_bytes, 0);
	}
	return json_pack(
		"{sb sf sf sI sI si s{sf sf sf} so so}", "since_attach", sites->since_attach,
		"time_s", sites->time_s, "growth_span_s", sites->growth_span_s, "sample_bytes",
		(json_int_t)sites->sample_bytes, "lost_samples", (json_int_t)sites->lost_samples,
		"omitted_sites", (int)(sites->list->len - json_array_size(packer.sites)), "omitted",
		"live_bytes", live_bytes, "allocated_bytes", allocated_bytes, "growth_bytes",
		growth_bytes, "sites", packer.sites, "frames", packer.frames);
}
