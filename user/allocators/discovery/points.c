#include "allocators/discovery/points.h"

#include <fcntl.h>

static uint8_t register_of(const struct placement *placement, int argument)
{
	return argument ? placement->registers[argument - 1] : WIRE_NO_ARGUMENT;
}

/* Two entry points may share a return instruction, which then gets one probe. */
static void add_point(GArray *points, const struct elf_file *file, uint64_t address,
		      union wire_probe probe)
{
	struct point point = { .probe = probe };
	bool wanted = elf_file_offset_of(file, address, &point.offset);

	for (guint i = 0; wanted && i < points->len; i++)
		wanted = g_array_index(points, struct point, i).offset != point.offset;
	if (wanted)
		g_array_append_val(points, point);
}

static void add_entry(GArray *points, const struct elf_file *file, const GArray *slots,
		      const struct entry *entry, uint16_t number)
{
	const struct signature *signature = entry->signature;
	g_autoptr(GArray) returns = g_array_new(false, false, sizeof(uint64_t));
	int argument_count = MAX(signature->block, MAX(signature->size, signature->count));
	struct placement placement =
		code_place(file, slots, entry->function, argument_count, returns);
	union wire_probe call = {
		.effect = signature->effect,
		.flags = (signature->throws ? WIRE_THROWS : 0) |
			 (signature->common ? WIRE_COMMON : 0) |
			 (placement.emulated ? 0 : WIRE_STEPPED),
		.block = register_of(&placement, signature->block),
		.size = register_of(&placement, signature->size),
		.count = register_of(&placement, signature->count),
		.entry = number,
	};
	union wire_probe end = { .effect = WIRE_RETURN, .flags = WIRE_STEPPED };

	add_point(points, file, placement.address, call);
	for (guint i = 0; signature->throws && i < returns->len; i++)
		add_point(points, file, g_array_index(returns, uint64_t, i), end);
}

const GArray *points_get(struct implementation *implementation, int fd)
{
	static GMutex lock;
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
	struct elf_file *file;

	if (implementation->points || !(file = elf_file_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), "")))
		return implementation->points;

	g_autoptr(GArray) slots = elf_file_slots(file);

	implementation->points = g_array_new(false, false, sizeof(struct point));
	for (guint i = 0; i < implementation->entries->len; i++)
		add_entry(implementation->points, file, slots,
			  &g_array_index(implementation->entries, struct entry, i), i + 1);
	elf_file_close(file);
	return implementation->points;
}

/* Those that have a result are placed as if they threw: at their return instructions. */
static const struct signature mapping_signatures[] = {
	{ "mmap", WIRE_MAP, .size = 2, .throws = true },
	{ "munmap", WIRE_UNMAP, .block = 1, .size = 2 },
	{ "mremap", WIRE_REMAP, .block = 1, .size = 2, .count = 3, .throws = true },
	{ "pthread_create", WIRE_THREAD, .block = 1, .throws = true },
	{ "fork", WIRE_FORK, .block = 0 },
};

static void add_if_mapping_call(GArray *points, const struct elf_file *file, const GArray *slots,
				const struct elf_symbol *symbol)
{
	for (size_t i = 0; symbol->is_function && i < G_N_ELEMENTS(mapping_signatures); i++) {
		struct entry entry = { { symbol->address, symbol->size }, &mapping_signatures[i] };

		if (g_str_equal(symbol->name, entry.signature->name))
			add_entry(points, file, slots, &entry, i + 1);
	}
}

GArray *points_of_mapping_calls(int fd)
{
	GArray *points = g_array_new(false, false, sizeof(struct point));
	struct elf_file *file = elf_file_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), "");
	g_autoptr(GArray) slots = file && code_is_native(file) ? elf_file_slots(file) : NULL;
	struct elf_symbol symbol;

	for (enum elf_table table = 0; slots && table < ELF_TABLE_COUNT; table++) {
		for (int i = 0; elf_file_symbol(file, table, i, &symbol); i++)
			add_if_mapping_call(points, file, slots, &symbol);
	}
	elf_file_close(file);
	return points;
}
