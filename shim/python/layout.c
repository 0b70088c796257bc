#include "python/layout.h"

#include "base/compiler.h"

/* From each release's own headers. The fields are in the order of the struct. */
static const struct python_layout layouts[] = {
	{ 9,
	  { 24, 0 },
	  { 0, 0 },
	  { 24, 32, 104, 0, 0 },
	  { 112, 104, 40, 120, 0, 176 },
	  { 48, 72 } },
	{ 10,
	  { 24, 48 },
	  { 0, 8 },
	  { 24, 32, 96, 0, 0 },
	  { 112, 104, 40, 120, 0, 176 },
	  { 48, 72 } },
	{ 11,
	  { 0, 56 },
	  { 8, 16 },
	  { 48, 32, 56, 69, 68 },
	  { 128, 112, 72, 136, 168, 184 },
	  { 48, 72 } },
	{ 12,
	  { 0, 56 },
	  { 0, 8 },
	  { 8, 0, 56, 70, 0 },
	  { 128, 112, 68, 136, 176, 192 },
	  { 40, 56 } },
	{ 13,
	  { 72, 0 },
	  { 0, 0 },
	  { 8, 0, 56, 70, 0 },
	  { 128, 112, 68, 136, 184, 200 },
	  { 40, 56 } },
	{ 14,
	  { 72, 0 },
	  { 0, 0 },
	  { 8, 0, 56, 74, 0 },
	  { 128, 112, 68, 136, 192, 208 },
	  { 40, 56 } },
	{ 15,
	  { 72, 0 },
	  { 0, 0 },
	  { 8, 0, 56, 74, 0 },
	  { 128, 112, 68, 136, 192, 208 },
	  { 40, 56 } },
};

const struct python_layout *python_layout_of(unsigned minor)
{
	for (size_t i = 0; i < COUNT_OF(layouts); i++) {
		if (layouts[i].minor == minor)
			return &layouts[i];
	}
	return NULL;
}
