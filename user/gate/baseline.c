#include "gate/baseline.h"

#include <math.h>

/* How many sites each measure lists, the largest first. */
enum { FORMAT = 2, MAX_SITES = 1000, FORMAT_1_SITES = 25 };

struct baseline {
	json_t *root;
	figure format;
};

static const struct {
	const char *bytes, *sites, *unlisted;
} fields[HOLDINGS] = {
	[HOLDING_AT_END] = { "live_bytes", "live_sites", "live_largest_unlisted_bytes" },
	[HOLDING_AT_PEAK] = { "peak_bytes", "peak_sites", "peak_largest_unlisted_bytes" },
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
static const char *read_measure(struct measure *measure, enum holding holding, const json_t *entry,
				figure format)
{
	json_t *sites = json_object_get(entry, fields[holding].sites), *value;
	json_t *unlisted = json_object_get(entry, fields[holding].unlisted);
	struct profile *profile = measure->sites[SITES_BY_LAST_CALLS] = profile_new();
	int64_t least_bytes = INT64_MAX;
	const char *key;

	measure->bytes = size_of(json_object_get(entry, fields[holding].bytes));
	if (!figure_known(measure->bytes))
		return fields[holding].bytes;
	json_object_foreach(sites, key, value)
	{
		struct profile_stack stack = { .id = g_quark_from_string(key),
					       .live_bytes = size_of(value) };

		if (!figure_known(stack.live_bytes))
			return fields[holding].sites;
		least_bytes = MIN(least_bytes, stack.live_bytes);
		g_array_append_val(profile->stacks, stack);
	}
	profile_finish(profile);
	if (unlisted)
		measure->unlisted_bytes = size_of(unlisted);
	else if (format == 1 && profile->stacks->len >= FORMAT_1_SITES)
		measure->unlisted_bytes = least_bytes;
	return figure_known(measure->unlisted_bytes) ? NULL : fields[holding].unlisted;
}

static const char *read_program(struct footprint_program *program, const json_t *entry,
				figure format)
{
	const json_t *others = json_object_get(entry, "runners_up");
	const char *field = NULL;

	program->processes =
		(unsigned)CLAMP(size_of(json_object_get(entry, "processes")), 1, G_MAXINT);
	for (size_t rank = 0; !field; rank++) {
		for (size_t i = 0; i < HOLDINGS && !field; i++)
			field = read_measure(&program->measures[i], i, entry, format);
		entry = json_array_get(others, rank);
		if (!entry)
			break;
		program = program->runner_up = g_new0(struct footprint_program, 1);
	}
	return field;
}

static GTree *read_programs(json_t *programs, figure format, const char *path)
{
	g_autoptr(GTree) footprint = footprint_new();
	const char *name;
	json_t *entry;

	json_object_foreach(programs, name, entry)
	{
		const char *field = read_program(footprint_program(footprint, name), entry, format);

		if (field) {
			diag_error("%s: \"%s\" of \"%.80s\" must be in whole bytes, 0 or more",
				   path, field, name);
			return NULL;
		}
	}
	return g_steal_pointer(&footprint);
}

static bool is_sound(json_t *root, figure format, const char *path)
{
	g_autoptr(GTree) unnamed = read_programs(json_object_get(root, "programs"), format, path);
	const char *name;
	json_t *programs;

	json_object_foreach(json_object_get(root, "commands"), name, programs)
	{
		g_autoptr(GTree) named = read_programs(programs, format, path);

		if (!named)
			return false;
	}
	return unnamed != NULL;
}

struct baseline *baseline_parse(const char *text, const char *path)
{
	json_error_t error;
	json_auto_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &error);
	const json_t *commands = json_object_get(root, "commands");
	figure format = size_of(json_object_get(root, "format"));

	if (!root) {
		diag_error("%s:%d: not a baseline: %s", path, error.line, error.text);
	} else if (format > FORMAT) {
		diag_error(
			"%s is a baseline of format %lld, and this accountd reads up to format %d",
			path, (long long)format, FORMAT);
		diag_hint("upgrade accountd");
		return NULL;
	} else if (format < 1 || !json_is_object(json_object_get(root, "programs")) ||
		   (commands && !json_is_object(commands))) {
		diag_error("%s is not a baseline: it needs \"format\": %d and \"programs\"", path,
			   FORMAT);
	} else if (is_sound(root, format, path)) {
		return g_memdup2(&(struct baseline){ json_incref(root), format },
				 sizeof(struct baseline));
	}
	diag_hint("to start afresh, delete it and run with --update-baseline");
	return NULL;
}

void baseline_free(struct baseline *baseline)
{
	if (baseline)
		json_decref(baseline->root);
	g_free(baseline);
}

bool baseline_has_short_names(const struct baseline *baseline)
{
	return baseline->format == 1;
}

GTree *baseline_footprint(const struct baseline *baseline, const char *name)
{
	json_t *commands = json_object_get(baseline->root, "commands");
	json_t *programs = name && baseline->format > 1
				   ? json_object_get(commands, name)
				   : json_object_get(baseline->root, "programs");

	if (!programs || (!json_object_size(programs) && json_object_size(commands)))
		return NULL;
	return read_programs(programs, baseline->format, "the baseline");
}

static void add_measure(json_t *entry, struct measure *measure, enum holding holding)
{
	g_autoptr(GArray) ranked =
		profile_diff(NULL, measure_sites(measure, holding, SITES_BY_LAST_CALLS));
	json_t *sites = json_object();

	for (unsigned i = 0; i < MIN(ranked->len, MAX_SITES + 1); i++) {
		const struct profile_change *site =
			&g_array_index(ranked, struct profile_change, i);
		json_t *bytes = json_integer(site->growth_bytes);

		if (i < MAX_SITES)
			json_object_set_new(sites, g_quark_to_string(site->id), bytes);
		else
			json_object_set_new(entry, fields[holding].unlisted, bytes);
	}
	json_object_set_new(entry, fields[holding].bytes, json_integer(measure->bytes));
	json_object_set_new(entry, fields[holding].sites, sites);
}

static json_t *rank_to_json(struct footprint_program *program)
{
	json_t *entry = json_object();

	for (size_t i = 0; i < HOLDINGS; i++)
		add_measure(entry, &program->measures[i], i);
	return entry;
}

static gboolean add_program(void *name, void *value, void *programs)
{
	struct footprint_program *program = value;
	json_t *entry = rank_to_json(program);

	if (program->runner_up) {
		json_t *others = json_array();

		json_object_set_new(entry, "processes", json_integer(program->processes));
		while ((program = program->runner_up))
			json_array_append_new(others, rank_to_json(program));
		json_object_set_new(entry, "runners_up", others);
	}
	json_object_set_new(programs, name, entry);
	return FALSE;
}

void baseline_write(FILE *out, const struct baseline *old, const char *name, GTree *footprint)
{
	json_t *programs = json_object();
	json_auto_t *root = old && old->format == FORMAT
				    ? json_deep_copy(old->root)
				    : json_pack("{si s{}}", "format", FORMAT, "programs");

	g_tree_foreach(footprint, add_program, programs);
	if (name && !json_object_get(root, "commands"))
		json_object_set_new(root, "commands", json_object());
	json_object_set_new(name ? json_object_get(root, "commands") : root, name ?: "programs",
			    programs);
	json_dumpf(root, out, JSON_INDENT(2) | JSON_SORT_KEYS);
	fputc('\n', out);
}
