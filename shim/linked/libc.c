/* The linked shim's definition of base/libc.h. The preloaded one's is in preload/loader.c. */
#include "base/libc.h"

int libc_find_object(void *address, struct libc_object *found) __asm__("_dl_find_object");
extern char libc_single_threaded __asm__("__libc_single_threaded");

struct libc_functions libc = {
	.find_object = libc_find_object,
	.single_threaded = &libc_single_threaded,
	.key_create = pthread_key_create,
	.key_delete = pthread_key_delete,
	.setspecific = pthread_setspecific,
};
