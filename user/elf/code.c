#include <string.h>

#include "elf/instructions.h"

enum { MAX_WALK_INSTRUCTIONS = 50000 };

size_t code_fetch(struct code_reader *reader, uint64_t address, size_t wanted,
		  const uint8_t **bytes)
{
	uint64_t skipped = address - reader->cached_address;

	if (skipped >= reader->cached_bytes || reader->cached_bytes - skipped < wanted) {
		reader->cached_address = address;
		reader->cached_bytes =
			elf_file_read_code(reader->file, address, reader->cache, CODE_CACHE_BYTES);
		skipped = 0;
	}
	*bytes = reader->cache + skipped;
	return reader->cached_bytes - skipped;
}

/* A walk over every instruction that a function may run in its own frame. */
struct code_walk {
	struct code_reader *reader;
	const GArray *slots;
	struct function function;
	GHashTable *seen;
	GArray *branches; /* uint64_t: targets not yet followed */
	GArray *returns;
	uint64_t first_join; /* the lowest address past the entry that a jump may reach */
};

/* Returns 0 unless the slot leads to a function of the same file. */
static uint64_t function_in_slot(const GArray *slots, uint64_t address)
{
	for (guint i = 0; i < slots->len; i++) {
		const struct elf_slot *slot = &g_array_index(slots, struct elf_slot, i);

		if (slot->address == address && slot->symbol.is_function)
			return slot->symbol.address;
	}
	return 0;
}

static void note_jump(struct code_walk *walk, uint64_t address, const struct code_flow *flow)
{
	uint64_t target = flow->jump == JUMP_THROUGH_SLOT
				  ? function_in_slot(walk->slots, flow->target)
				  : flow->target;

	/* A jump through a register or a table may land anywhere in the function. */
	if (flow->jump == JUMP_COMPUTED && address - walk->function.address < walk->function.size)
		walk->first_join = walk->function.address + 1;
	if (target)
		g_array_append_val(walk->branches, target);
	if (target > walk->function.address)
		walk->first_join = MIN(walk->first_join, target);
}

static void follow(struct code_walk *walk, uint64_t address)
{
	struct code_flow flow;

	while (g_hash_table_add(walk->seen, GSIZE_TO_POINTER(address))) {
		if (g_hash_table_size(walk->seen) > MAX_WALK_INSTRUCTIONS ||
		    !code_read_flow(walk->reader, address, &flow)) {
			walk->first_join = walk->function.address + 1;
			return;
		}
		if (flow.returns)
			g_array_append_val(walk->returns, address);
		if (flow.jump != JUMP_NONE)
			note_jump(walk, address, &flow);
		address += flow.length;
		if (flow.stops || address == walk->function.address + walk->function.size)
			return;
	}
}

struct placement code_place(const struct elf_file *file, const GArray *slots,
			    struct function function, int argument_count, GArray *returns)
{
	struct code_reader reader = { .file = file };
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) branches = g_array_new(false, false, sizeof(uint64_t));
	struct code_walk walk = { .reader = &reader,
				  .slots = slots,
				  .function = function,
				  .seen = seen,
				  .branches = branches,
				  .returns = returns,
				  .first_join = function.address + MAX(function.size, 1) };

	g_array_append_val(branches, function.address);
	for (guint i = 0; i < branches->len; i++)
		follow(&walk, g_array_index(branches, uint64_t, i));
	return code_slide(&reader, function, argument_count, walk.first_join);
}

static bool is_sought(const struct reference_search *search, uint64_t address)
{
	if (!code_may_be_sought(search, address))
		return false;
	for (guint i = 0; i < search->functions->len; i++) {
		if (g_array_index(search->functions, struct function, i).address == address)
			return true;
	}
	return false;
}

static bool is_ignored(const struct reference_search *search, uint64_t address)
{
	for (guint i = 0; i < search->ignored->len; i++) {
		const struct function *function =
			&g_array_index(search->ignored, struct function, i);

		if (address - function->address < function->size)
			return true;
	}
	return false;
}

void code_note_reference(struct reference_search *search, uint64_t address, uint64_t target)
{
	search->found |= is_sought(search, target) && !is_ignored(search, address);
}

static void search_piece(void *context, const struct elf_piece *piece)
{
	struct reference_search *search = context;
	uint64_t word;

	if (piece->is_code)
		code_search_references(search, piece);
	for (size_t i = -piece->address % sizeof(word);
	     !search->found && i + sizeof(word) <= piece->size; i += sizeof(word)) {
		memcpy(&word, piece->bytes + i, sizeof(word));
		search->found = is_sought(search, word);
	}
}

bool code_refers_to(const struct elf_file *file, const GArray *functions, const GArray *ignored)
{
	struct reference_search search = { .functions = functions,
					   .ignored = ignored,
					   .lowest = UINT64_MAX,
					   .has_fixed_addresses = file->header.e_type == ET_EXEC };

	for (guint i = 0; i < functions->len; i++) {
		uint64_t address = g_array_index(functions, struct function, i).address;

		search.lowest = MIN(search.lowest, address);
		search.highest = MAX(search.highest, address);
	}
	elf_file_scan(file, 0, search_piece, &search);
	return search.found;
}
