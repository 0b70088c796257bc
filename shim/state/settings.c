#include "state/settings.h"

struct shim_settings settings = { .form = LAYOUT_PLANES };
