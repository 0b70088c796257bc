#include "outputs/sites/change.h"

#include <math.h>
#include <string.h>

#include "base/units.h"
#include "outputs/sites/table.h"

enum { STACK_FRAMES = 6 };

/* In floating point, so that the sums of a forged recording cannot overflow. */
struct change {
	char *key;
	const struct site *site; /* the largest with that key, of the later side that has one */
	enum side site_side;
	double bytes[SIDES];
	double variance;
};

struct changes {
	GHashTable *by_key;
	GPtrArray *snapshots; /* which own the sites */
	struct change total;
};

static void free_change(void *data)
{
	g_free(((struct change *)data)->key);
	g_free(data);
}

struct changes *changes_new(void)
{
	struct changes *changes = g_new0(struct changes, 1);

	changes->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_change);
	changes->snapshots = g_ptr_array_new_with_free_func((GDestroyNotify)sites_unref);
	return changes;
}

void changes_free(struct changes *changes)
{
	g_hash_table_unref(changes->by_key);
	g_ptr_array_unref(changes->snapshots);
	g_free(changes);
}

static void add_site(struct change *change, enum side side, const struct site *site)
{
	change->bytes[side] += (double)site->live_bytes;
	change->variance += pow((double)site->error_bytes, 2);
	if (!change->site || side > change->site_side ||
	    site->live_bytes > change->site->live_bytes) {
		change->site = site;
		change->site_side = side;
	}
}

void changes_add(struct changes *changes, enum side side, struct sites *sites)
{
	g_ptr_array_add(changes->snapshots, sites_ref(sites));
	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->kind == SITE_INHERITED || site->live_bytes <= 0)
			continue;

		g_autofree char *key = site_key(site, G_MAXUINT);
		struct change *change = g_hash_table_lookup(changes->by_key, key);

		if (!change) {
			change = g_new0(struct change, 1);
			change->key = g_steal_pointer(&key);
			g_hash_table_insert(changes->by_key, change->key, change);
		}
		add_site(change, side, site);
		add_site(&changes->total, side, site);
	}
}

static int64_t whole(double bytes)
{
	return llround(CLAMP(bytes, -0x1p62, 0x1p62));
}

static int64_t growth_of(const struct change *change)
{
	return whole(change->bytes[SIDE_AFTER] - change->bytes[SIDE_BEFORE]);
}

static int by_growth(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (growth_of(a) == growth_of(b))
		return strcmp(a->key, b->key);
	return growth_of(a) < growth_of(b) ? 1 : -1;
}

static GList *ranked(const struct changes *changes)
{
	return g_list_sort(g_hash_table_get_values(changes->by_key), by_growth);
}

static void append_change(GString *text, const struct change *change)
{
	int64_t growth = growth_of(change), error = whole(sqrt(change->variance));

	g_string_append_printf(text, "%s%s", growth > 0 ? "+" : "", units_bytes(growth).text);
	if (error)
		g_string_append_printf(text, " ± %s", units_bytes(error).text);
	g_string_append_printf(text, ", from %s to %s%s\n",
			       units_bytes(whole(change->bytes[SIDE_BEFORE])).text,
			       units_bytes(whole(change->bytes[SIDE_AFTER])).text,
			       ABS(growth) / 2 < error ? " (within the sampling error)" : "");
}

/* Lists those whose growth has the sign, from the head of the list. */
static void append_rows(GString *text, const char *heading, const GList *list, int sign,
			unsigned rows)
{
	unsigned count = 0;

	for (; list && growth_of(list->data) * sign > 0; list = list->next) {
		const struct change *change = list->data;

		if (count++ == 0)
			g_string_append_printf(text, "\n%s\n", heading);
		if (count > rows)
			continue;
		g_string_append(text, "  ");
		append_change(text, change);
		site_write_stack(text, change->site, "      ", STACK_FRAMES);
	}
	if (count > rows)
		g_string_append_printf(text, "  and %u more\n", count - rows);
}

void changes_write_text(FILE *out, const struct changes *changes, unsigned rows)
{
	g_autoptr(GString) text = g_string_new("Live bytes: ");
	g_autoptr(GList) list = ranked(changes);

	append_change(text, &changes->total);
	if (!list || growth_of(list->data) <= 0)
		g_string_append(text, "No call site grew.\n");
	append_rows(text, "Grew", list, 1, rows);
	list = g_list_reverse(list);
	append_rows(text, "Shrank", list, -1, rows);
	fputs(text->str, out);
}

static json_t *change_to_json(const struct change *change)
{
	return json_pack("{sI sI sI sI}", "growth_bytes", (json_int_t)growth_of(change),
			 "error_bytes", (json_int_t)whole(sqrt(change->variance)), "before_bytes",
			 (json_int_t)whole(change->bytes[SIDE_BEFORE]), "after_bytes",
			 (json_int_t)whole(change->bytes[SIDE_AFTER]));
}

void changes_write_json(FILE *out, const struct changes *changes)
{
	g_autoptr(GList) list = ranked(changes);
	json_t *sites = json_array();
	json_auto_t *root = json_pack("{si so so}", "format", 1, "total",
				      change_to_json(&changes->total), "sites", sites);

	for (const GList *link = list; link; link = link->next) {
		const struct change *change = link->data;
		g_autofree char *title = site_title(change->site);

		if (!growth_of(change))
			continue;

		json_t *entry = change_to_json(change);

		json_object_set_new(entry, "title", json_string(title));
		json_object_set_new(entry, "frames", site_frames_to_json(change->site));
		json_array_append_new(sites, entry);
	}
	json_dumpf(root, out, JSON_INDENT(2));
	fputc('\n', out);
}
