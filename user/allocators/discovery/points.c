#include "allocators/discovery/points.h"

#include "elf/symtab.h"

static uint8_t register_of(const struct placement *placement, int argument)
{
	return argument ? placement->registers[argument - 1] : WIRE_NO_ARGUMENT;
}

static bool has_point(const GArray *points, uint64_t offset)
{
	for (guint i = 0; i < points->len; i++) {
		if (g_array_index(points, struct point, i).offset == offset)
			return true;
	}
	return false;
}

/* One point serves where two entry points share an end. */
static void add_point(GArray *points, const struct image *image, uint64_t address,
		      union wire_probe probe)
{
	const GElf_Phdr *segment = image_code_segment(image, address);

	if (!segment)
		return;

	struct point point = { address - segment->p_vaddr + segment->p_offset, probe };

	if (!has_point(points, point.offset))
		g_array_append_val(points, point);
}

static void add_entry(GArray *points, const struct image *image, GHashTable *slots,
		      const struct entry *entry, uint16_t number)
{
	const struct signature *signature = entry->signature;
	g_autoptr(GArray) returns = g_array_new(false, false, sizeof(uint64_t));
	int argument_count = MAX(signature->block, MAX(signature->size, signature->count));
	struct placement placement =
		code_place(image, slots, entry->function, argument_count, returns);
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

	add_point(points, image, placement.address, call);
	for (guint i = 0; signature->throws && i < returns->len; i++)
		add_point(points, image, g_array_index(returns, uint64_t, i), end);
}

static void note_slot(void *slots, uint64_t slot, const char *name, uint64_t definition)
{
	(void)name;
	g_hash_table_insert(slots, GSIZE_TO_POINTER(slot), GSIZE_TO_POINTER(definition));
}

static GArray *place(const GArray *entries, const struct image *image)
{
	GArray *points = g_array_new(false, false, sizeof(struct point));
	g_autoptr(GHashTable) slots = g_hash_table_new(NULL, NULL);

	symtab_visit_slots(image->elf, note_slot, slots);
	for (guint i = 0; i < entries->len; i++)
		add_entry(points, image, slots, &g_array_index(entries, struct entry, i), i + 1);
	return points;
}

const GArray *points_get(struct implementation *implementation, int fd)
{
	static GMutex lock;
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
	struct image image;

	if (!implementation->points && image_open(&image, fd) == 0) {
		implementation->points = place(implementation->entries, &image);
		image_close(&image);
	}
	return implementation->points;
}
