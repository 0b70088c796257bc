#include "outputs/sites/change.h"

#include <math.h>

#include "base/units.h"
#include "outputs/sites/table.h"

enum { STACK_FRAMES = 6 };

void changes_init(struct changes *changes)
{
	*changes = (struct changes){
		.profiles = { profile_new(), profile_new() },
		.origins = g_ptr_array_new(),
		.snapshots = g_ptr_array_new_with_free_func((GDestroyNotify)sites_unref),
	};
}

void changes_clear(struct changes *changes)
{
	profile_free(changes->profiles[SIDE_BEFORE]);
	profile_free(changes->profiles[SIDE_AFTER]);
	g_ptr_array_unref(changes->origins);
	g_ptr_array_unref(changes->snapshots);
}

void changes_add(struct changes *changes, enum side side, struct sites *sites)
{
	g_ptr_array_add(changes->snapshots, sites_ref(sites));
	for (unsigned i = 0; i < sites->list->len; i++) {
		struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->kind == SITE_INHERITED || site->live_bytes <= 0)
			continue;

		const char *tag = site_mapping_tag(site);
		g_autofree char *names = site_key(site, G_MAXUINT);
		g_autofree char *key = g_strconcat(names, " ", tag, NULL);
		struct profile_stack stack = { .id = g_quark_from_string(key),
					       .origin = changes->origins->len,
					       .live_bytes = site->live_bytes,
					       .variance = pow((double)site->error_bytes, 2) };

		g_ptr_array_add(changes->origins, site);
		g_array_append_val(changes->profiles[side]->stacks, stack);
		profile_stack_add(tag ? &changes->mapped_totals[side] : &changes->totals[side],
				  &stack);
	}
}

static GArray *rank_changes(const struct changes *changes)
{
	profile_finish(changes->profiles[SIDE_BEFORE]);
	profile_finish(changes->profiles[SIDE_AFTER]);
	return profile_diff(changes->profiles[SIDE_BEFORE], changes->profiles[SIDE_AFTER]);
}

static const struct site *site_of(const struct changes *changes,
				  const struct profile_change *change)
{
	return changes->origins
		->pdata[(change->after->id ? change->after : change->before)->origin];
}

static int64_t error_of(const struct profile_stack *before, const struct profile_stack *after)
{
	return llround(fmin(sqrt(before->variance + after->variance), 0x1p62));
}

static void append_change(GString *text, const struct profile_stack *before,
			  const struct profile_stack *after)
{
	int64_t growth = after->live_bytes - before->live_bytes, error = error_of(before, after);

	g_string_append_printf(text, "%s%s", growth > 0 ? "+" : "", units_bytes(growth).text);
	if (error)
		g_string_append_printf(text, " ± %s", units_bytes(error).text);
	g_string_append_printf(text, ", from %s to %s%s\n", units_bytes(before->live_bytes).text,
			       units_bytes(after->live_bytes).text,
			       ABS(growth) / 2 < error ? " (within the sampling error)" : "");
}

/* Lists what grew, or else what shrank, the most changed first. Returns how many there are. */
static unsigned append_rows(GString *text, const struct changes *changes, const GArray *ranked,
			    bool grew, unsigned rows)
{
	unsigned count = 0;

	for (; count < ranked->len; count++) {
		const struct profile_change *change = &g_array_index(
			ranked, struct profile_change, grew ? count : ranked->len - 1 - count);

		if (grew ? change->growth_bytes <= 0 : change->growth_bytes >= 0)
			break;
		if (count == 0)
			g_string_append(text, grew ? "\nGrew\n" : "\nShrank\n");
		if (count >= rows)
			continue;
		g_string_append(text, "  ");
		if (site_mapping_tag(site_of(changes, change)))
			g_string_append_printf(text, "[%s] ",
					       site_mapping_tag(site_of(changes, change)));
		append_change(text, change->before, change->after);
		site_write_stack(text, site_of(changes, change), "      ",
				 count < changes->whole_stacks ? SITE_WHOLE_STACK : STACK_FRAMES);
	}
	if (count > rows)
		g_string_append_printf(text, "  and %u more\n", count - rows);
	return count;
}

void changes_write_text(FILE *out, const struct changes *changes, unsigned rows)
{
	const struct profile_stack *mapped = changes->mapped_totals;
	g_autoptr(GString) text = g_string_new("Live bytes: ");
	g_autoptr(GArray) ranked = rank_changes(changes);

	append_change(text, &changes->totals[SIDE_BEFORE], &changes->totals[SIDE_AFTER]);
	if (mapped[SIDE_BEFORE].live_bytes || mapped[SIDE_AFTER].live_bytes) {
		g_string_append(text, "Beside the heap, in mappings and threads: ");
		append_change(text, &mapped[SIDE_BEFORE], &mapped[SIDE_AFTER]);
		if (!mapped[SIDE_BEFORE].live_bytes || !mapped[SIDE_AFTER].live_bytes)
			g_string_append(text, "  One recording lists none: either it had few, or "
					      "they were not followed.\n");
	}
	if (error_of(&changes->totals[SIDE_BEFORE], &changes->totals[SIDE_AFTER]))
		g_string_append(text,
				"These are estimates from sampled call sites; ± is one standard "
				"error.\n");
	if (!append_rows(text, changes, ranked, true, rows))
		g_string_append(text, "No call site grew.\n");
	append_rows(text, changes, ranked, false, rows);
	fputs(text->str, out);
}

static json_t *change_to_json(const struct profile_stack *before, const struct profile_stack *after)
{
	return json_pack("{sI sI sI sI}", "growth_bytes",
			 (json_int_t)(after->live_bytes - before->live_bytes), "error_bytes",
			 (json_int_t)error_of(before, after), "before_bytes",
			 (json_int_t)before->live_bytes, "after_bytes",
			 (json_int_t)after->live_bytes);
}

void changes_write_json(FILE *out, const struct changes *changes)
{
	g_autoptr(GArray) ranked = rank_changes(changes);
	json_t *sites = json_array();
	json_t *total = change_to_json(&changes->totals[SIDE_BEFORE], &changes->totals[SIDE_AFTER]);
	json_t *mapped = change_to_json(&changes->mapped_totals[SIDE_BEFORE],
					&changes->mapped_totals[SIDE_AFTER]);
	json_auto_t *root = json_pack("{si so so so}", "format", 1, "total", total, "mapped_total",
				      mapped, "sites", sites);

	for (unsigned i = 0; i < ranked->len; i++) {
		const struct profile_change *change =
			&g_array_index(ranked, struct profile_change, i);

		if (!change->growth_bytes)
			continue;

		g_autofree char *title = site_title(site_of(changes, change));
		json_t *entry = change_to_json(change->before, change->after);

		json_object_set_new(entry, "title", json_string(title));
		json_object_set_new(entry, "kind",
				    json_string(site_kind_name(site_of(changes, change)->kind)));
		json_object_set_new(entry, "frames", site_frames_to_json(site_of(changes, change)));
		json_array_append_new(sites, entry);
	}
	json_dumpf(root, out, JSON_INDENT(2));
	fputc('\n', out);
}
