#include "inject/stub.h"

#include <string.h>

/* From stub_MACHINE.S. */
extern const char stub_code[];
extern const uint16_t stub_size, stub_helper_offsets[];

size_t stub_helper_offset(enum stub_helper helper)
{
	return stub_helper_offsets[helper];
}

size_t stub_bytes(void)
{
	return stub_size;
}

void stub_copy(void *buffer, const struct stub_data *data)
{
	memcpy(buffer, stub_code, stub_size);
	memcpy((char *)buffer + stub_size - sizeof(*data), data, sizeof(*data));
}
