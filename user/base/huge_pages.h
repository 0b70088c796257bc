/*
 * huge_pages: keeps transparent huge pages out of the collector, where each makes 2 MiB resident of
 * a table that is hardly used. The setting is inherited, so it is undone for the user's commands.
 * For the loop's thread, or a child before its exec.
 */
#ifndef ACCOUNTD_BASE_HUGE_PAGES_H
#define ACCOUNTD_BASE_HUGE_PAGES_H

void huge_pages_refuse(void);
void huge_pages_restore(void); /* to what accountd began with */

#endif
