/*
 * dump PID [blocks]: prints all that the readers find in a process's segment, as JSON. With "hold"
 * it opens the segment, says so, and reads it only when its input ends.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shm/side_table.h"

static void must(int err, const char *what)
{
	if (err) {
		printf("{\"failed\": \"%s\", \"errno\": %d}\n", what, -err);
		exit(0);
	}
}

static bool add_stack(void *list, const struct segment_stack *stack)
{
	return !json_array_append_new(
		list, json_pack("{sI si sI sI sI sI sI sI sI}", "id", (json_int_t)stack->id, "kind",
				stack->kind, "allocated_bytes", stack->allocated_bytes, "allocs",
				stack->allocs, "live_bytes", stack->live_bytes, "live_blocks",
				stack->live_blocks, "peak_bytes", stack->peak_bytes, "depth",
				stack->depth, "caller", stack->depth ? stack->frames[0] : 0));
}

struct samples {
	json_t *list; /* the first few */
	int64_t count;
	double bytes;
};

static bool add_sample(void *context, const struct segment_sample *sample)
{
	struct samples *samples = context;

	samples->bytes += sample->weight * (double)sample->bytes;
	if (samples->count++ < 20000)
		json_array_append_new(samples->list,
				      json_pack("{sI sf sI sI}", "bytes", sample->bytes, "weight",
						sample->weight, "birth_ns", sample->birth_ns,
						"stack", (json_int_t)sample->stack_id));
	return true;
}

struct blocks {
	json_t *list; /* the first few */
	int64_t count;
	int64_t bytes;
	uint64_t last;
};

static bool add_block(void *context, const struct table_block *block)
{
	struct blocks *blocks = context;

	if (block->address < blocks->last)
		return false;
	blocks->last = block->address;
	blocks->bytes += block->bytes;
	if (blocks->count++ < 20000)
		json_array_append_new(blocks->list,
				      json_pack("[II]", block->address, block->bytes));
	return true;
}

static void add_range(void *list, uint64_t start, uint64_t end)
{
	json_array_append_new(list, json_pack("[II]", start, end));
}

static json_t *new_list(json_t *all, const char *name)
{
	json_object_set_new(all, name, json_array());
	return json_object_get(all, name);
}

static void dump_reservations(const struct segment *segment, json_t *all)
{
	g_autoptr(GArray) pools = g_array_new(FALSE, FALSE, sizeof(struct pool));
	g_autoptr(GArray) marks = g_array_new(FALSE, FALSE, sizeof(struct mark));
	json_t *list = new_list(all, "pools");
	uint64_t seen = 0;

	must(segment_read_pools(segment, pools), "pools");
	for (guint i = 0; i < pools->len; i++) {
		const struct pool *pool = &g_array_index(pools, struct pool, i);

		json_array_append_new(list,
				      json_pack("[sIIoII]", pool->name, pool->reserved_bytes,
						pool->peak_bytes, figure_to_json(pool->limit_bytes),
						pool->underflows, pool->overruns));
	}
	list = new_list(all, "marks");
	must(segment_read_marks(segment, &seen, marks), "marks");
	for (guint i = 0; i < marks->len; i++) {
		const struct mark *mark = &g_array_index(marks, struct mark, i);

		json_array_append_new(list, json_pack("[IIs]", mark->iteration, mark->balance_bytes,
						      mark->label));
	}
}

static void dump_sites(const struct segment *segment, json_t *all)
{
	g_autoptr(GArray) modules = g_array_new(FALSE, FALSE, sizeof(struct loaded_module));
	struct samples samples = { .list = new_list(all, "samples") };
	json_t *list = new_list(all, "modules");

	must(segment_read_modules(segment, modules), "modules");
	for (guint i = 0; i < modules->len; i++) {
		const struct loaded_module *module =
			&g_array_index(modules, struct loaded_module, i);

		json_array_append_new(list, json_pack("[ssII]", module->path, module->build_id,
						      module->start, module->end));
	}
	must(segment_visit_stacks(segment, add_stack, new_list(all, "stacks")), "stacks");
	must(segment_visit_samples(segment, add_sample, &samples), "samples");
	json_object_set_new(all, "sample_count", json_integer(samples.count));
	json_object_set_new(all, "sampled_bytes", json_real(samples.bytes));
}

static void dump_table(const struct segment *segment, const struct target *target, json_t *all)
{
	struct blocks blocks = { .list = new_list(all, "blocks") };

	must(table_visit_own(segment, target, add_range, new_list(all, "own")), "own");
	must(table_visit_blocks(segment, target, NULL, add_block, &blocks), "blocks");
	json_object_set_new(all, "block_count", json_integer(blocks.count));
	json_object_set_new(all, "block_bytes", json_integer(blocks.bytes));
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[2] : "";
	struct segment_totals totals;
	struct target *target;
	struct segment *segment;

	must(argc > 1 ? target_open((pid_t)strtol(argv[1], NULL, 10), &target) : -1, "target");
	must(segment_find(target, &segment), "find");
	if (strcmp(mode, "hold") == 0) {
		puts("open");
		fflush(stdout);
		getchar();
	}
	must(segment_read_totals(segment, &totals), "totals");

	json_t *all = json_pack("{si sI sI sI sI sI sI sI sI}", "pid", segment_info(segment)->pid,
				"balance", totals.balance_bytes, "error", totals.error_bytes,
				"peak", totals.peak_balance_bytes, "allocs", totals.allocs, "frees",
				totals.frees, "unknown_frees", totals.unknown_frees, "lost_samples",
				totals.lost_samples, "lost_pools", totals.lost_pools);
	json_t *shares = new_list(all, "shares");

	for (size_t i = 0; i < totals.share_count; i++)
		json_array_append_new(shares, json_pack("[sI]", totals.shares[i].name,
							totals.shares[i].balance_bytes));
	dump_reservations(segment, all);
	dump_sites(segment, all);
	if (strcmp(mode, "blocks") == 0)
		dump_table(segment, target, all);
	json_dumpf(all, stdout, JSON_COMPACT);
	json_decref(all);
	return 0;
}
