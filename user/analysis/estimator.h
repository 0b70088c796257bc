/*
 * estimator: light mode's balance, its peak, and their 95% bounds. Pure.
 *
 * The samples estimate both the requested bytes S and the rounded bytes R, and the two are off
 * together. The heap reader measures the rounded bytes, H. So this is a regression estimate:
 *
 *   balance = S + slope * (H - R), where slope = covariance(S, R) / variance(R)
 *
 * Example: 100 MiB is live in blocks of 1,000 bytes, which jemalloc rounds to 1,024. The samples
 * happen to say S = 107 MiB, with a bound of 15. Then R = 109.6, H = 102.4 and the slope is 0.977,
 * so the balance is 107 + 0.977 * -7.2 = 100.0.
 *
 * Between two walks the balance moves with the samples. docs/reference/light-mode.md has the rest.
 */
#ifndef ACCOUNTD_ANALYSIS_ESTIMATOR_H
#define ACCOUNTD_ANALYSIS_ESTIMATOR_H

#include "model/process.h"

/* Replaces the balance that the samples alone gave. It does nothing to an exact balance. */
void estimator_update(struct process *process);

#endif
