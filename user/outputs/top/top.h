/* top: the two outputs of `accountd top`. The view must outlive them. */
#ifndef ACCOUNTD_TOP_H
#define ACCOUNTD_TOP_H

#include "collector/host.h"
#include "outputs/top/rows.h"

/* The live screen, which takes over the terminal until it is closed. NULL after reporting why. */
struct sink *top_screen_open(struct collector *collector, struct host *host,
			     const struct top_view *view);

/* Prints the last interval's table on stdout when it is closed. */
struct sink *top_print_open(const struct top_view *view);

#endif
