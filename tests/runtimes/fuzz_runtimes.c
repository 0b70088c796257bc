/*
 * Each runtime's backend, and the reader of types, over damaged memory. The first byte picks a
 * sound image, and the rest are wounds. With no wound, the image must be understood.
 */
#include <stdlib.h>

#include "heap/wounds.h"
#include "runtimes/contents.h"
#include "runtimes/jvm/jvm.h"

#define CONSTANTS (IMAGE_DATA - MIN_PAGE_BYTES)
#define RECORDS (IMAGE_ANON + (1 << 20))
#define HEAP (IMAGE_ANON + (64 << 20))

static struct image image;
static uint64_t next_constant;

#define PUT(address, ...)                                                                          \
	put((address), (const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ }))

static uint64_t put(uint64_t address, const void *data, size_t bytes)
{
	for (size_t done = 0; done < bytes; done += 8) {
		uint64_t word = 0;

		memcpy(&word, (const char *)data + done, MIN(bytes - done, 8));
		image_put(&image, address + done, word);
	}
	return address;
}

static uint64_t constant(size_t bytes)
{
	next_constant += (bytes + 7) / 8 * 8;
	return next_constant - (bytes + 7) / 8 * 8;
}

static uint64_t text(const char *string)
{
	return put(constant(strlen(string) + 1), string, strlen(string) + 1);
}

/* Returns the vptr of a class whose typeinfo is of the class with the vptr `kind`. */
static uint64_t lay_class(const char *mangled, uint64_t kind)
{
	uint64_t name = text(mangled), vtable = constant(24);

	return PUT(vtable, 0, PUT(constant(16), kind ?: vtable + 16, name)) + 16;
}

static void lay_cpython(struct runtime_instance *instance, struct block_tally *blocks)
{
	uint64_t metatype = RECORDS + 1024, session = RECORDS + 2048;
	uint64_t order = lay_class("St23_Sp_counted_ptr_inplaceIN4shop5OrderESaIvEE",
				   lay_class("N10__cxxabiv117__class_type_infoE", 0));

	*instance = (struct runtime_instance){ &runtime_cpython, .version = "3.12.1" };
	PUT(metatype, 1, metatype, 0, text("type"));
	PUT(metatype + 168, 1U << 31 | 1 << 12);
	PUT(session, 1, metatype, 0, text("Session"));
	PUT(session + 168, 1 << 14 | 1 << 12);
	for (uint64_t pool = HEAP; pool < HEAP + 2 * 16384; pool += 16384) {
		PUT(pool, 4, 0, 0, 0, 3ULL << 32, (48 + 5 * 64) | (16384ULL - 64) << 32);
		for (uint64_t i = 0; i < 5; i++)
			PUT(pool + 48 + i * 64, pool, pool, i < 4, session);
	}
	PUT(RECORDS, HEAP, HEAP + 2 * 16384, 62 | 64ULL << 32, 0, 0, 0, 0, 0, 0, 0, RECORDS + 96,
	    0);
	PUT(IMAGE_DATA, RECORDS, 16);
	for (uint64_t i = 0; i < 4; i++)
		block_tally_add(blocks, PUT(IMAGE_BRK + i * 8192, order, i ? 0 : order),
				i ? 64 : 4096);
}

static void lay_go(struct runtime_instance *instance)
{
	static const char info[] = "\xff Go buildinf:\x08\x02................\x08go1.22.1";

	*instance =
		(struct runtime_instance){ &runtime_go,
					   .landmarks = { put(constant(48), info, sizeof(info)) } };
	for (uint64_t i = 0; i < 4; i++) {
		uint64_t span = PUT(RECORDS + 4096 + i * 160, 0, 0, 0, HEAP + i * 8192, 1);

		PUT(span + 88, (UINT32_MAX / 64 + 1ULL) << 32, 100 | 10 << 16 | 1 << 24, 64);
		PUT(RECORDS + i * 8, span);
	}
	PUT(IMAGE_BSS, RECORDS, 4, 8192);
}

static void lay_node(struct runtime_instance *instance)
{
	enum { BYTES = 256 << 10 };
	uint64_t heap = RECORDS + 8192, second = HEAP + BYTES, old = second + BYTES,
		 apart = old + BYTES;

	*instance =
		(struct runtime_instance){ &runtime_node,
					   .landmarks = { 1, PUT(IMAGE_DATA, text("20.1.0")) } };
	PUT(HEAP, BYTES, 16, heap, HEAP + 4096, second, BYTES - 4096, second, 0);
	PUT(second, BYTES, 16, heap, second + 4096, old, BYTES - 4096, 0, HEAP);
	PUT(old, 4, old, BYTES, heap, old + 4096, apart, 5000);
	PUT(apart, 4,
	    PUT(RECORDS + 65536, 0, 0, 0, 5000, 0, 0, BYTES, apart + BYTES, heap, apart + 16,
		heap));
	PUT(heap - 4000, second + 4096, second + 5000, old);
}

static void lay_counters(uint64_t start)
{
	PUT(start, 0x01000201c0c0fecaULL, 0, 0, 32);
	PUT(start + 32, 80 | 32ULL << 32, 0, 24, 4096);
	put(start + 64, "sun.gc.generation.1.space.0.used", 33);
	PUT(start + 112, 64 | 40ULL << 32, 0, 24);
	put(start + 136, "Copy:MSC", 9);
	put(start + 152, "sun.gc.policy.name", 19);
}

static void lay_jvm(struct runtime_instance *instance)
{
	uint64_t name = text("class-space"), base = HEAP + (32 << 20), table = IMAGE_DATA + 1024;
	uint64_t node = PUT(RECORDS + 1024, 0, base, 65536, 0, base, 8192);
	const struct {
		const char *type, *field;
		uint64_t value;
	} statics[] = {
		{ "Abstract_VM_Version", "_s_vm_release", text("17.0.1+6") },
		{ "Abstract_VM_Version", "_vm_security_version", 1 },
		{ "Universe", "_collectedHeap", PUT(RECORDS, 0, HEAP, 1 << 20) },
		{ "PerfMemory", "_start", RECORDS + 8192 },
		{ "PerfMemory", "_top", RECORDS + 8192 + 176 },
		{ "CodeCache", "_low_bound", HEAP + (16 << 20) },
		{ "CodeCache", "_high_bound", HEAP + (17 << 20) },
	};
	const uint64_t layout[] = { table, 48, 0, 8, 24, 32, 40 };

	*instance = (struct runtime_instance){ .backend = &runtime_jvm };
	for (size_t i = 0; i <= VM_ADDRESS; i++)
		instance->landmarks[i] = PUT(IMAGE_DATA + i * 8, layout[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(statics); i++, table += 48)
		PUT(table, text(statics[i].type), text(statics[i].field), 0, 1, 0,
		    PUT(IMAGE_DATA + 256 + i * 8, statics[i].value));
	PUT(table, text("CollectedHeap"), text("_reserved"), 0, 0, 8, 0);
	lay_counters(RECORDS + 8192);
	PUT(IMAGE_BSS, PUT(RECORDS + 2048, name, PUT(RECORDS + 3072, 0, name, node)));
}

static void check_promises(const struct ledger *ledger, const GArray *contents)
{
	for (guint i = 0; i < ledger->regions->len; i++) {
		const struct ledger_region *region =
			&g_array_index(ledger->regions, struct ledger_region, i);

		if (region->bytes < 0 || figure_or_zero(region->used_bytes) < 0 ||
		    figure_or_zero(region->limit_bytes) < 0)
			abort();
	}
	for (guint i = 0; i < contents->len; i++) {
		const struct content *content = &g_array_index(contents, struct content, i);

		if (content->blocks < 1 || content->bytes < 0 ||
		    !g_utf8_validate(content->type, -1, NULL))
			abort();
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		const char *region;
		int64_t used_bytes;
		guint contents;
	} sound[] = { { LEDGER_PYTHON_HEAP, 512, 3 },
		      { LEDGER_GO_HEAP, 25600, 0 },
		      { LEDGER_V8_HEAP, 10000 + 258048 + 904, 0 },
		      { LEDGER_JAVA_HEAP, 4096, 0 } };
	unsigned pick = size ? data[0] % 4 : 0;
	struct block_tally *blocks = block_tally_new();
	struct runtime_instance instance;
	struct ledger_builder builder;
	g_autoptr(GArray) contents = NULL;
	struct ledger *ledger;
	const char *reason;

	page_shift = 12;
	image_init(&image);
	g_array_index(image.maps, struct mapping, 1).readable = true;
	g_array_index(image.maps, struct mapping, 2).executable = true;
	next_constant = CONSTANTS;
	if (pick == 0)
		lay_cpython(&instance, blocks);
	else
		(pick == 1 ? lay_go : pick == 2 ? lay_node : lay_jvm)(&instance);
	if (size)
		wounds_arm(&image, data + 1, size - 1);
	instance.memory = image_memory(&image);
	instance.data_start = IMAGE_DATA;
	instance.bss_start = IMAGE_BSS;
	instance.data_end = IMAGE_BSS + MIN_PAGE_BYTES;

	ledger_builder_init(&builder, instance.memory, "heap");
	reason = instance.backend->add_regions(&instance, &builder);
	contents = contents_read(instance.memory, blocks, pick == 0 ? &instance : NULL);
	ledger = ledger_builder_finish(&builder, &(struct rollup){ 0 });
	check_promises(ledger, contents);
	if (size <= sizeof(struct wound) &&
	    (reason || contents->len != sound[pick].contents ||
	     ledger_find_region(ledger, sound[pick].region)->used_bytes != sound[pick].used_bytes))
		abort();
	ledger_builder_clear(&builder);
	memory_close(instance.memory);
	block_tally_free(blocks);
	ledger_free(ledger);
	return 0;
}
