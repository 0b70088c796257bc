/* The name under which the portable archive's launcher hands LD_PRELOAD to the collector. */
#ifndef ACCOUNTD_BASE_HELD_PRELOAD_H
#define ACCOUNTD_BASE_HELD_PRELOAD_H

#define HELD_PREFIX "ACCOUNTD_HELD_"
#define HELD_PRELOAD HELD_PREFIX "LD_PRELOAD="

#endif
