/* A leak to plant in real programs: as a Redis module, by ctypes, as a node add-on and through JNI.
 */
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) int planted_leak(void)
{
	for (size_t i = 0; i < 32 * 1024; i++)
		memset(malloc(1024), 1, 1024);
	return 0;
}

int RedisModule_OnLoad(void)
{
	return planted_leak() + 1; /* so that Redis needs nothing more of it */
}

void *napi_register_module_v1(void *environment, void *exports)
{
	(void)environment;
	planted_leak();
	return exports;
}

int JNI_OnLoad(void)
{
	return planted_leak() + 0x10008; /* the version of JNI */
}
