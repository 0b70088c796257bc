#include "gate/footprint.h"

#include <string.h>

#include "gate/suppressions.h"

#define FORKED " forked"

enum { MAX_NAMED_STACKS = 2000, KEY_FRAMES = 3, MAX_RANKS = 8 };

static void clear_measure(struct measure *measure)
{
	g_clear_pointer(&measure->sites, profile_free);
	g_clear_pointer(&measure->stats, statistics_unref);
}

static void free_program(void *data)
{
	for (struct footprint_program *program = data, *next; program; program = next) {
		next = program->runner_up;
		for (size_t i = 0; i < HOLDINGS; i++)
			clear_measure(&program->measures[i]);
		g_free(program);
	}
}

static int by_name(const void *a, const void *b, void *unused)
{
	(void)unused;
	return strcmp(a, b);
}

GTree *footprint_new(void)
{
	return g_tree_new_full(by_name, NULL, g_free, free_program);
}

struct footprint_program *footprint_program(GTree *footprint, const char *name)
{
	struct footprint_program *program = g_tree_lookup(footprint, name);

	if (!program) {
		program = g_new0(struct footprint_program, 1);
		g_tree_insert(footprint, g_strdup(name), program);
	}
	return program;
}

/* Inserts the figure into the program's list, which is sorted from the highest down. */
static void offer(struct footprint_program *program, enum holding holding, struct statistics *stats,
		  struct bounds found)
{
	struct measure offered = { .bytes = MAX(found.best, 0),
				   .below_bytes = found.best - found.low,
				   .above_bytes = found.high - found.best,
				   .stats = statistics_ref(stats) };

	for (; program && offered.stats; program = program->runner_up) {
		struct measure held = program->measures[holding];

		if (!held.stats || offered.bytes > held.bytes) {
			program->measures[holding] = offered;
			offered = held;
		}
	}
	clear_measure(&offered);
}

static void add_rank(struct footprint_program *program)
{
	while (program->runner_up)
		program = program->runner_up;
	program->runner_up = g_new0(struct footprint_program, 1);
}

static int64_t suppressed_peaks(const struct inventory *inventory)
{
	const GArray *stacks = inventory->profile->stacks;
	int64_t bytes = 0;

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct profile_stack *stack = &g_array_index(stacks, struct profile_stack, i);

		if (inventory_rule(inventory, stack) != SUPPRESSION_NONE)
			bytes += stack->peak_bytes;
	}
	return bytes;
}

void footprint_add(GTree *footprint, const char *name, struct statistics *stats, struct bounds peak)
{
	g_autofree char *full_name = g_strconcat(name, stats->forked ? FORKED : "", NULL);
	struct footprint_program *program = footprint_program(footprint, full_name);

	/* Only the highest fork is compared, since chance decides how forks share the work. */
	if (program->processes++ && program->processes <= MAX_RANKS && stats->checks->sizes &&
	    !stats->forked)
		add_rank(program);
	offer(program, HOLDING_AT_END, stats, stats->live);
	offer(program, HOLDING_AT_PEAK, stats, bounds_minus(peak, suppressed_peaks(stats->last)));
}

void footprint_name_command(GTree *footprint, const char *name)
{
	g_autofree char *forks = g_strconcat(name, FORKED, NULL);
	void *key, *program;

	if (g_tree_lookup_extended(footprint, forks, &key, &program)) {
		g_tree_steal(footprint, forks);
		g_tree_insert(footprint, g_strdup(FOOTPRINT_COMMAND FORKED), program);
		g_free(key);
	}
}

const struct profile *measure_sites(struct measure *measure, enum holding holding)
{
	if (measure->sites)
		return measure->sites;

	g_autoptr(GArray) charges =
		measure->stats ? charges_of_holders(measure->stats->last, holding) : charges_new();
	struct sites *named = sites_new();

	measure->sites = profile_new();
	for (unsigned i = 0; i < MIN(charges->len, MAX_NAMED_STACKS); i++) {
		const struct stack_charge *charge = &g_array_index(charges, struct stack_charge, i);
		struct profile_stack stack = *charge->stack;
		g_autofree char *key = site_key(
			inventory_add_site(measure->stats->last, &stack, named), KEY_FRAMES);

		stack.origin = stack.id;
		stack.id = g_quark_from_string(key);
		stack.live_bytes = charge->bytes;
		g_array_append_val(measure->sites->stacks, stack);
	}
	sites_unref(named);
	profile_finish(measure->sites);
	return measure->sites;
}
