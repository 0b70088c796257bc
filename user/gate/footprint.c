#include "gate/footprint.h"

#include <string.h>

#include "gate/suppressions.h"

enum { KEY_FRAMES = 3, MAX_RANKS = 8 };

static void clear_measure(struct measure *measure)
{
	for (size_t i = 0; i < SITE_NAMINGS; i++)
		g_clear_pointer(&measure->sites[i], profile_free);
	g_clear_pointer(&measure->stats, statistics_unref);
}

static void free_program(void *data)
{
	for (struct footprint_program *program = data, *next; program; program = next) {
		next = program->runner_up;
		for (size_t i = 0; i < HOLDINGS; i++)
			clear_measure(&program->measures[i]);
		for (size_t i = 0; i < TALLY_KINDS; i++)
			statistics_unref(program->most_tallied[i]);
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
	g_autofree char *full_name = g_strconcat(name, stats->forked ? FOOTPRINT_FORKED : "", NULL);
	struct footprint_program *program = footprint_program(footprint, full_name);

	/* Chance decides how forks share the work, and only confirmation tells that from a leak. */
	bool is_ranked = !stats->forked || (stats->checks->sizes && !stats->checks->no_confirm &&
					    !stats->checks->baseline_path);

	if (program->processes++ && program->processes <= MAX_RANKS && is_ranked)
		add_rank(program);
	offer(program, HOLDING_AT_END, stats, stats->live);
	offer(program, HOLDING_AT_PEAK, stats, bounds_minus(peak, suppressed_peaks(stats->last)));
	for (size_t i = 0; i < TALLY_KINDS; i++) {
		struct statistics **most = &program->most_tallied[i];

		if (!*most || stats->tallies[i].bytes > (*most)->tallies[i].bytes) {
			statistics_unref(*most);
			*most = statistics_ref(stats);
		}
	}
}

void footprint_name_command(GTree *footprint, const char *name)
{
	g_autofree char *forks = g_strconcat(name, FOOTPRINT_FORKED, NULL);
	void *key, *program;

	if (g_tree_lookup_extended(footprint, forks, &key, &program)) {
		g_tree_steal(footprint, forks);
		g_tree_insert(footprint, g_strdup(FOOTPRINT_COMMAND FOOTPRINT_FORKED), program);
		g_free(key);
	}
}

uint32_t footprint_site_id(const struct inventory *inventory, const struct profile_stack *stack)
{
	struct sites *named = sites_new();
	g_autofree char *key = site_key(inventory_add_site(inventory, stack, named), KEY_FRAMES);

	sites_unref(named);
	return g_quark_from_string(key);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

/* It leaves out the address, which differs from run to run. */
static uint64_t hash_call(struct symbols *symbols, uint64_t address)
{
	g_autoptr(GArray) frames = symbols_resolve_stack(symbols, &address, 1);
	uint64_t hash = 1;

	for (unsigned i = 0; i < frames->len; i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);

		hash = mix(hash, frame->function ? g_str_hash(frame->function) : 0);
		hash = mix(hash, frame->line	 ? (uint64_t)frame->line
				 : frame->module ? frame->offset
						 : 0);
	}
	return hash;
}

/* The table goes from each return address so far to its hash. */
static uint32_t whole_stack_id(const struct inventory *inventory, const struct profile_stack *stack,
			       GHashTable *known)
{
	struct segment_stack listed;
	uint64_t hash = stack->kind;
	char name[17];

	segment_read_stack(inventory->segment, stack->id, &listed);
	for (size_t i = 0; i < listed.depth; i++) {
		void *address = GSIZE_TO_POINTER(listed.frames[i]);
		void *call = g_hash_table_lookup(known, address);

		if (!call) {
			call = GSIZE_TO_POINTER(hash_call(inventory->symbols, listed.frames[i]));
			g_hash_table_insert(known, address, call);
		}
		hash = mix(hash, GPOINTER_TO_SIZE(call));
	}
	g_snprintf(name, sizeof(name), "%" G_GINT64_MODIFIER "x", hash);
	return g_quark_from_string(name);
}

const struct profile *measure_sites(struct measure *measure, enum holding holding,
				    enum site_naming naming)
{
	if (measure->sites[naming])
		return measure->sites[naming];

	const struct inventory *inventory = measure->stats ? measure->stats->last : NULL;
	g_autoptr(GArray) charges =
		inventory ? charges_of_holders(inventory, holding) : charges_new();
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	struct profile *sites = measure->sites[naming] = profile_new();

	for (unsigned i = 0; inventory && i < charges->len; i++) {
		const struct stack_charge *charge = &g_array_index(charges, struct stack_charge, i);
		struct profile_stack stack = *charge->stack;

		stack.origin = stack.id;
		stack.id = naming == SITES_BY_WHOLE_STACK
				   ? whole_stack_id(inventory, charge->stack, known)
				   : footprint_site_id(inventory, charge->stack);
		stack.live_bytes = charge->bytes;
		g_array_append_val(sites->stacks, stack);
	}
	profile_finish(sites);
	return sites;
}
