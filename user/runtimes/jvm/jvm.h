/* jvm: the three things that HotSpot's backend reads. Each works on JDK 11 and later. */
#ifndef ACCOUNTD_RUNTIMES_JVM_JVM_H
#define ACCOUNTD_RUNTIMES_JVM_JVM_H

#include "runtimes/backend.h"

/* The JVM's landmarks: the table that it exports for debuggers, and the layout of an entry. */
enum { VM_TABLE, VM_STRIDE, VM_TYPE_NAME, VM_FIELD_NAME, VM_IS_STATIC, VM_OFFSET, VM_ADDRESS };

/* That table: by "Type::_field", a static field's address, or another field's offset. */
GHashTable *vmstructs_read(const struct runtime_instance *instance);

/*
 * The word at the end of a path such as "Universe::_collectedHeap SerialHeap::_young_gen", in which
 * each field lies in the object that the one before points to. Where versions differ, a step may be
 * "A::_x|B::_x". The first step is static unless `object` is given. 0 if the path breaks.
 */
uint64_t vmstructs_follow(GHashTable *fields, struct memory *memory, uint64_t object,
			  const char *path);

/* From the counters that jstat shows. A figure is absent if they lack it. */
struct jvm_counters {
	char policy[32];			      /* raw: the name of the collector's policy */
	figure eden_bytes, survivor_bytes, old_bytes; /* in use */
	figure old_limit_bytes;
};

struct jvm_counters perfdata_read(struct memory *memory, uint64_t start, uint64_t end);

/* The committed addresses of Metaspace, as struct address_range. Empty if it was not found. */
GArray *metaspace_find(const struct runtime_instance *instance);

#endif
