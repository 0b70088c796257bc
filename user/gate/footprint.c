#include "gate/footprint.h"

#include <string.h>

#include "gate/suppressions.h"

#define FORKED " forked"

enum { MAX_NAMED_STACKS = 2000, KEY_FRAMES = 3, MAX_RANKS = 8 };

static void clear_measure(struct measure *measure)
{
	g_clear_pointer(&measure->sites, g_hash_table_unref);
	g_clear_pointer(&measure->stats, statistics_unref);
}

static void free_program(void *data)
{
	for (struct program *program = data, *next; program; program = next) {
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

struct program *footprint_program(GTree *footprint, const char *name)
{
	struct program *program = g_tree_lookup(footprint, name);

	if (!program) {
		program = g_new0(struct program, 1);
		g_tree_insert(footprint, g_strdup(name), program);
	}
	return program;
}

/* A figure takes its rank, and pushes the lower ones down. */
static void offer(struct program *program, enum holding holding, struct statistics *stats,
		  int64_t bytes)
{
	struct measure offered = { .bytes = MAX(bytes, 0), .stats = statistics_ref(stats) };

	for (; program && offered.stats; program = program->runner_up) {
		struct measure held = program->measures[holding];

		if (!held.stats || offered.bytes > held.bytes) {
			program->measures[holding] = offered;
			offered = held;
		}
	}
	clear_measure(&offered);
}

static void add_rank(struct program *program)
{
	while (program->runner_up)
		program = program->runner_up;
	program->runner_up = g_new0(struct program, 1);
}

static int64_t suppressed_peaks(const struct inventory *inventory)
{
	const GArray *stacks = inventory->tally->stacks;
	int64_t bytes = 0;

	for (unsigned i = 0; i < stacks->len; i++) {
		const struct tally_stack *stack = &g_array_index(stacks, struct tally_stack, i);

		if (inventory_rule(inventory, stack) != SUPPRESSION_NONE)
			bytes += stack->peak_bytes;
	}
	return bytes;
}

void footprint_add(GTree *footprint, const char *name, struct statistics *stats, figure peak_bytes)
{
	g_autofree char *full_name = g_strconcat(name, stats->forked ? FORKED : "", NULL);
	struct program *program = footprint_program(footprint, full_name);

	/* Forks share out the work by chance, so their lower ranks would differ by chance. */
	if (program->processes++ && program->processes <= MAX_RANKS && stats->checks->sizes &&
	    !stats->forked)
		add_rank(program);
	offer(program, HOLDING_AT_END, stats, stats->live_bytes);
	offer(program, HOLDING_AT_PEAK, stats,
	      figure_minus(peak_bytes, suppressed_peaks(stats->last)));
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

/* Stacks with the same names are one site, which the largest of them stands for. */
static void add_named(struct measure *measure, const struct charge *charge)
{
	struct sites *named = sites_new();
	char *key = site_key(tally_add_site(named, charge->stack, measure->stats->last->symbols),
			     KEY_FRAMES);
	struct charge *sum = g_hash_table_lookup(measure->sites, key);

	if (sum) {
		sum->bytes += charge->bytes;
		sum->blocks += charge->blocks;
		g_free(key);
	} else {
		g_hash_table_insert(measure->sites, key, g_memdup2(charge, sizeof(*charge)));
	}
	sites_unref(named);
}

GHashTable *measure_sites(struct measure *measure, enum holding holding)
{
	if (measure->sites)
		return measure->sites;
	measure->sites = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	if (measure->stats) {
		g_autoptr(GArray) charges = charges_of_holders(measure->stats->last, holding);

		for (unsigned i = 0; i < MIN(charges->len, MAX_NAMED_STACKS); i++)
			add_named(measure, &g_array_index(charges, struct charge, i));
	}
	return measure->sites;
}
