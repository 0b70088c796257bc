/* The HotSpot backend: the Java heap, class data and the code cache. It needs no flag or attach. */
#include "runtimes/jvm/jvm.h"

enum { OLDEST_VERSION = 11 };

struct jvm {
	struct memory *memory;
	GHashTable *fields;
	struct ledger_builder *builder;
};

/* These collectors' counters can be as old as the last collection, so their spaces are read. */
static const struct jvm_spaces {
	const char *policy, *eden, *old, *bottom, *top;
} jvm_spaces[] = {
	{ "Copy:MSC",
	  "Universe::_collectedHeap SerialHeap::_young_gen|GenCollectedHeap::_young_gen "
	  "DefNewGeneration::_eden_space",
	  "Universe::_collectedHeap SerialHeap::_old_gen|GenCollectedHeap::_old_gen "
	  "TenuredGeneration::_the_space",
	  "ContiguousSpace::_bottom|Space::_bottom", "ContiguousSpace::_top" },
	{ "ParScav:MSC", "ParallelScavengeHeap::_young_gen PSYoungGen::_eden_space",
	  "ParallelScavengeHeap::_old_gen PSOldGen::_object_space",
	  "MutableSpace::_bottom|ImmutableSpace::_bottom", "MutableSpace::_top" },
};

static uint64_t follow(const struct jvm *jvm, const char *path)
{
	return vmstructs_follow(jvm->fields, jvm->memory, 0, path);
}

static void read_space(const struct jvm *jvm, const struct jvm_spaces *spaces, const char *path,
		       figure *used_bytes)
{
	uint64_t space = follow(jvm, path);
	uint64_t bottom = vmstructs_follow(jvm->fields, jvm->memory, space, spaces->bottom);
	uint64_t top = vmstructs_follow(jvm->fields, jvm->memory, space, spaces->top);

	if (bottom && bottom <= top && !(top >> 56))
		*used_bytes = (figure)(top - bottom);
}

static struct jvm_counters read_counters(const struct jvm *jvm)
{
	struct jvm_counters counters = perfdata_read(jvm->memory, follow(jvm, "PerfMemory::_start"),
						     follow(jvm, "PerfMemory::_top"));

	for (size_t i = 0; i < G_N_ELEMENTS(jvm_spaces); i++) {
		if (!g_str_equal(counters.policy, jvm_spaces[i].policy))
			continue;
		read_space(jvm, &jvm_spaces[i], jvm_spaces[i].eden, &counters.eden_bytes);
		read_space(jvm, &jvm_spaces[i], jvm_spaces[i].old, &counters.old_bytes);
	}
	return counters;
}

/* CollectedHeap::_reserved is a start and a size in words. */
static struct address_range read_reserved(const struct jvm *jvm)
{
	uint64_t heap = follow(jvm, "Universe::_collectedHeap");
	uint64_t start =
		vmstructs_follow(jvm->fields, jvm->memory, heap, "CollectedHeap::_reserved");
	uint64_t words =
		vmstructs_follow(jvm->fields, jvm->memory, heap + 8, "CollectedHeap::_reserved");

	if (!heap || !start || (start | words) >> 52)
		return (struct address_range){ 0, 0 };
	return (struct address_range){ start, start + words * 8 };
}

static bool has_heap_in_memfd(const struct memory *memory)
{
	const GArray *maps = memory_maps(memory);

	for (guint i = 0; i < maps->len; i++) {
		if (g_str_has_prefix(g_array_index(maps, struct mapping, i).path,
				     "/" LEDGER_ZGC_FILE))
			return true;
	}
	return false;
}

static const char *add_heap(const struct jvm *jvm)
{
	struct ledger_region region = ledger_region_new(LEDGER_JAVA_HEAP, LEDGER_RUNTIME);
	struct address_range reserved = read_reserved(jvm);
	struct jvm_counters counters = read_counters(jvm);
	g_autoptr(GArray) ranges = address_ranges_new();

	if (has_heap_in_memfd(jvm->memory))
		return "ZGC keeps the Java heap in shared memory, so the ledger has it as "
		       "'" LEDGER_ZGC_FILE "', without its use. Before JDK 21's generational ZGC, "
		       "RSS counts it three times.";
	runtime_add_committed(jvm->memory, reserved.start, reserved.end, ranges);
	if (!ranges->len)
		return "Its Java heap is not told apart: the JVM has not set it up, or does not "
		       "say where it is.";
	region.limit_bytes = (figure)(reserved.end - reserved.start);
	if (figure_known(counters.old_bytes))
		region.used_bytes = counters.old_bytes + figure_or_zero(counters.eden_bytes) +
				    figure_or_zero(counters.survivor_bytes);
	/* G1's counters lack the objects that a JVM starts with, until its first collection. */
	if (g_str_equal(counters.policy, "GarbageFirst"))
		region.used_bytes =
			MAX(region.used_bytes,
			    (figure)(follow(jvm, "Universe::_collectedHeap "
						 "G1CollectedHeap::_summary_bytes_used") %
				     (1ULL << 56)));
	/* A collector with no generations counts everything as old. */
	if (figure_known(counters.survivor_bytes) && figure_known(counters.old_bytes))
		region.surviving_bytes = counters.old_bytes + counters.survivor_bytes;
	ledger_builder_add_region(jvm->builder, region, g_steal_pointer(&ranges));
	return figure_known(region.used_bytes)
		       ? NULL
		       : "How much of its Java heap is in use is not known: the JVM's counters are "
			 "off (-XX:-UsePerfData), or cannot be read.";
}

static void add_code_cache(const struct jvm *jvm)
{
	struct ledger_region region = ledger_region_new(LEDGER_CODE_CACHE, LEDGER_RUNTIME);
	uint64_t start = follow(jvm, "CodeCache::_low_bound");
	uint64_t end = follow(jvm, "CodeCache::_high_bound");
	GArray *ranges;

	if (!start || start >= end || end >> 56)
		return;
	ranges = address_ranges_new();
	runtime_add_committed(jvm->memory, start, end, ranges);
	region.limit_bytes = (figure)(end - start);
	ledger_builder_add_region(jvm->builder, region, ranges);
}

static const char *add_regions(struct runtime_instance *instance, struct ledger_builder *builder)
{
	g_autoptr(GHashTable) fields = vmstructs_read(instance);
	struct jvm jvm = { instance->memory, fields, builder };
	const char *reason;
	char release[128];
	GArray *classes;

	/* "17.0.15+6-Debian-1deb12u1". JDK 8 gives HotSpot's own version here, which is 25.x. */
	memory_read_string(jvm.memory, follow(&jvm, "Abstract_VM_Version::_s_vm_release"), release,
			   sizeof(release));
	if (!g_hash_table_contains(fields, "Abstract_VM_Version::_vm_security_version") ||
	    g_ascii_strtoll(release, NULL, 10) < OLDEST_VERSION)
		return "Its Java heap is not told apart: the JVM is still starting, or is older "
		       "than JDK 11.";
	g_strlcpy(instance->version, g_strdelimit(release, "+-", '\0'), sizeof(instance->version));
	reason = add_heap(&jvm);
	add_code_cache(&jvm);
	classes = metaspace_find(instance);
	if (!classes->len && !reason)
		reason = "Its class data is not told apart: the JVM is still starting, or its "
			 "Metaspace was not found.";
	ledger_builder_add_region(builder, ledger_region_new(LEDGER_CLASS_DATA, LEDGER_RUNTIME),
				  classes);
	return reason;
}

const struct runtime_backend runtime_jvm = {
	.name = "jvm",
	.library = "libjvm.so",
	.landmarks = { [VM_TABLE] = "gHotSpotVMStructs",
		       [VM_STRIDE] = "gHotSpotVMStructEntryArrayStride",
		       [VM_TYPE_NAME] = "gHotSpotVMStructEntryTypeNameOffset",
		       [VM_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
		       [VM_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
		       [VM_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
		       [VM_ADDRESS] = "gHotSpotVMStructEntryAddressOffset" },
	.add_regions = add_regions,
};
