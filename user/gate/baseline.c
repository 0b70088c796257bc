#include "gate/baseline.h"

#include <math.h>

enum { FORMAT = 1 };

static const struct {
	const char *bytes, *sites;
} fields[HOLDINGS] = {
	[HOLDING_AT_END] = { "live_bytes", "live_sites" },
	[HOLDING_AT_PEAK] = { "peak_bytes", "peak_sites" },
};

/* Absent unless it is a whole number of bytes, which other tools may write as 4000.0. */
static figure size_of(const json_t *value)
{
	double bytes = json_number_value(value);
	bool sound =
		json_is_number(value) && bytes >= 0 && bytes <= 0x1p53 && bytes == floor(bytes);

	return sound ? (figure)bytes : FIGURE_ABSENT;
}

/* Returns the name of the field that is wrong, or NULL. */
static const char *read_measure(struct measure *measure, enum holding holding, const json_t *entry)
{
	json_t *sites = json_object_get(entry, fields[holding].sites), *value;
	const char *key;

	measure->sites = profile_new();
	measure->bytes = size_of(json_object_get(entry, fields[holding].bytes));
	if (!figure_known(measure->bytes))
		return fields[holding].bytes;
	json_object_foreach(sites, key, value)
	{
		struct profile_stack stack = { .id = g_quark_from_string(key),
					       .live_bytes = size_of(value) };

		if (!figure_known(stack.live_bytes))
			return fields[holding].sites;
		g_array_append_val(measure->sites->stacks, stack);
	}
	profile_finish(measure->sites);
	return NULL;
}

static GTree *read_programs(json_t *programs, const char *path)
{
	g_autoptr(GTree) footprint = footprint_new();
	const char *name;
	json_t *entry;

	json_object_foreach(programs, name, entry)
	{
		struct footprint_program *program = footprint_program(footprint, name);

		for (size_t i = 0; i < HOLDINGS; i++) {
			const char *field = read_measure(&program->measures[i], i, entry);

			if (field) {
				diag_error(
					"%s: \"%s\" of \"%.80s\" must be in whole bytes, 0 or more",
					path, field, name);
				return NULL;
			}
		}
	}
	return g_steal_pointer(&footprint);
}

GTree *baseline_parse(const char *text, const char *path)
{
	json_error_t error;
	json_auto_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &error);
	json_t *programs = json_object_get(root, "programs");
	figure format = size_of(json_object_get(root, "format"));

	if (!root) {
		diag_error("%s:%d: not a baseline: %s", path, error.line, error.text);
	} else if (format > FORMAT) {
		diag_error("%s is a baseline of format %lld, and this accountd reads format %d",
			   path, (long long)format, FORMAT);
		diag_hint("upgrade accountd");
		return NULL;
	} else if (format != FORMAT || !json_is_object(programs)) {
		diag_error("%s is not a baseline: it needs \"format\": %d and \"programs\"", path,
			   FORMAT);
	} else {
		return read_programs(programs, path);
	}
	diag_hint("to start afresh, delete it and run with --update-baseline");
	return NULL;
}

static json_t *largest_sites(const struct profile *sites)
{
	g_autoptr(GArray) ranked = profile_diff(NULL, sites);
	json_t *object = json_object();

	for (unsigned i = 0; i < MIN(ranked->len, BASELINE_SITES); i++) {
		const struct profile_change *site =
			&g_array_index(ranked, struct profile_change, i);

		json_object_set_new(object, g_quark_to_string(site->id),
				    json_integer(site->growth_bytes));
	}
	return object;
}

static gboolean add_program(void *name, void *value, void *programs)
{
	struct footprint_program *program = value;
	json_t *entry = json_object();

	for (size_t i = 0; i < HOLDINGS; i++) {
		json_object_set_new(entry, fields[i].bytes,
				    json_integer(program->measures[i].bytes));
		json_object_set_new(entry, fields[i].sites,
				    largest_sites(measure_sites(&program->measures[i], i)));
	}
	json_object_set_new(programs, name, entry);
	return FALSE;
}

void baseline_write(FILE *out, GTree *footprint)
{
	json_t *programs = json_object();
	json_auto_t *root = json_pack("{si so}", "format", FORMAT, "programs", programs);

	g_tree_foreach(footprint, add_program, programs);
	json_dumpf(root, out, JSON_INDENT(2) | JSON_SORT_KEYS);
	fputc('\n', out);
}
