/* runtime: the language runtime that manages a heap of its own in a process. A plain value. */
#ifndef ACCOUNTD_MODEL_RUNTIME_H
#define ACCOUNTD_MODEL_RUNTIME_H

#include "model/figure.h"

/* The regions of a ledger that hold a runtime's objects. */
#define LEDGER_JAVA_HEAP "java-heap"
#define LEDGER_PYTHON_HEAP "python-heap"
#define LEDGER_GO_HEAP "go-heap"
#define LEDGER_V8_HEAP "v8-heap"

/* The other parts of a JVM, and the shared memory in which ZGC keeps the Java heap. */
#define LEDGER_CLASS_DATA "class-data"
#define LEDGER_CODE_CACHE "code-cache"
#define LEDGER_ZGC_FILE "memfd:java_heap"

struct runtime {
	char name[16];	  /* of a backend; empty if none was found */
	char version[32]; /* empty if it could not be read */
	char reason[200]; /* why the ledger lacks some of its regions or figures; else empty */
};

/* What a JVM needs beyond its settings. Absent for any other process. */
struct room {
	figure heap_limit_bytes; /* -Xmx */
	figure peak_bytes; /* the most RSS that lay outside the Java heap and the reservations */
};

#endif
