/* chart: a process's balance inside its RSS, over time and from zero, so that the gap shows. */
#ifndef ACCOUNTD_TOP_CHART_H
#define ACCOUNTD_TOP_CHART_H

#include "model/process.h"

/* Appends whole lines of UTF-8; nothing before the second reading, or with too little room. */
void top_chart_append(GString *out, const struct process *process, int columns, int rows);

#endif
